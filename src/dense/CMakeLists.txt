tidemill_part(dense tidemill_model ${CMAKE_DL_LIBS})
get_target_property(library wheel::openvino IMPORTED_LOCATION)
get_filename_component(library ${library} NAME)
target_compile_definitions(tidemill_dense PRIVATE TIDEMILL_OPENVINO_LIBRARY="${library}")

# A library of its own, so that OpenVINO is loaded only for a model that needs it.
add_library(tidemill_openvino MODULE openvino/graph.cc)
target_link_libraries(tidemill_openvino PRIVATE tidemill_settings wheel::openvino)
install(TARGETS tidemill_openvino DESTINATION tidemill)
