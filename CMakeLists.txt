cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tidemill VERSION ${version} LANGUAGES CXX)

option(TIDEMILL_FRONTS "Build the executable and the Python extension, as pip does" OFF)
option(TIDEMILL_TESTS "Build the C++ tests" OFF)
option(TIDEMILL_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
set(TIDEMILL_SANITIZE "" CACHE STRING "Value for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's time goes to the libraries' headers, which a batch reads once.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile a part's files in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 13 CACHE STRING "Files in a batch, or 0 for the whole part")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

if(TIDEMILL_SANITIZE)
  add_compile_options(-fsanitize=${TIDEMILL_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TIDEMILL_SANITIZE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Parts.cmake)

foreach(part base io net expr events features sparse model cluster dense registry serve emulator)
  add_subdirectory(src/${part})
endforeach()
if(TIDEMILL_SANITIZE)
  # Optimising instrumented code is slow, and only this part's tests win that time back.
  target_compile_options(tidemill_sparse PRIVATE -O1)
endif()
if(SKBUILD OR TIDEMILL_FRONTS)
  add_subdirectory(src/cli)
  add_subdirectory(src/bindings)
  # For `tidemill init`.
  install(DIRECTORY examples/ DESTINATION tidemill/examples PATTERN __pycache__ EXCLUDE)
endif()

enable_testing()
if(TIDEMILL_TESTS)
  add_subdirectory(tests)
endif()
if(TIDEMILL_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
