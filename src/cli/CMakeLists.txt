# The extension runs the commands too, for networks.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
tidemill_keep_apart(${sources})
add_library(tidemill_cli STATIC ${sources})
target_link_libraries(tidemill_cli PUBLIC tidemill_serve tidemill_emulator PRIVATE CLI11::CLI11)
target_compile_definitions(tidemill_cli PRIVATE TIDEMILL_VERSION="${PROJECT_VERSION}")

add_executable(tidemill main.cc)
target_link_libraries(tidemill PRIVATE tidemill_cli)
set_target_properties(tidemill PROPERTIES INSTALL_RPATH "$ORIGIN/../../pyarrow")
install(TARGETS tidemill DESTINATION tidemill/bin)
