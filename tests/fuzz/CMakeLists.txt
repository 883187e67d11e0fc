set(FUZZ_SECONDS 5 CACHE STRING "How long ctest runs each fuzzer")

if(TIDEMILL_SANITIZE)
  foreach(part io events features)
    target_compile_options(tidemill_${part} PRIVATE
      -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/sanitizer-ignore.txt)
  endforeach()
endif()

set(CMAKE_UNITY_BUILD OFF)
add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  add_dependencies(fuzzers ${name})
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE tidemill_io tidemill_sparse)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME ${name} COMMAND ${name} -seed=1 -max_len=1024 -max_total_time=${FUZZ_SECONDS}
    -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict)
endforeach()
target_link_libraries(expression_fuzzer PRIVATE tidemill_expr)
target_link_libraries(event_fuzzer PRIVATE tidemill_events)
target_link_libraries(message_fuzzer PRIVATE tidemill_features)
# Linking their parts would build nearly everything once more.
target_sources(holdings_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/cluster/holdings.cc)
target_sources(request_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/serve/request_reader.cc)
if(TIDEMILL_SANITIZE)
  target_compile_options(request_fuzzer PRIVATE
    -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/sanitizer-ignore.txt)
endif()
