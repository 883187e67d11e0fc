tidemill_part(serve tidemill_registry tidemill_dense tidemill_features)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json description)
string(CONFIGURE "${description}" description @ONLY)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@description@)json\"\n" @ONLY)
target_include_directories(tidemill_serve PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
