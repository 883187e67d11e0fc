find_package(GTest REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

# Instrumented code is ten times as slow, and the plain build tries all the cases.
set(cases 100)
if(TIDEMILL_SANITIZE)
  set(cases 25)
endif()

foreach(part base io expr events features sparse model cluster registry serve)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cc)
  add_executable(${part}_test ${sources})
  target_include_directories(${part}_test PRIVATE .)
  target_compile_options(${part}_test PRIVATE -O0)
  target_link_libraries(${part}_test PRIVATE
    tidemill_${part} GTest::gmock_main GTest::gmock rapidcheck hwy::hwy)
  add_test(NAME ${part} COMMAND ${part}_test)
  set_tests_properties(${part} PROPERTIES
    ENVIRONMENT "RC_PARAMS=seed=1 max_success=${cases}" TIMEOUT 600)
endforeach()
