find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(install_hint "On Debian or Ubuntu, install the packages listed in scripts/build-packages.txt.")
foreach(package fmt hwy nlohmann_json CLI11 spdlog Boost)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "The ${package} library is missing. ${install_hint}")
  endif()
endforeach()
foreach(header xxhash.h rapidjson/reader.h protozero/pbf_reader.hpp zmq.hpp)
  find_path(folder_of_${header} ${header})
  if(NOT folder_of_${header})
    message(FATAL_ERROR "The header ${header} is missing. ${install_hint}")
  endif()
  include_directories(SYSTEM ${folder_of_${header}})
endforeach()

foreach(library rdkafka lmdb hiredis zmq)
  find_library(location_of_${library} ${library})
  if(NOT location_of_${library})
    message(FATAL_ERROR "The ${library} library is missing. ${install_hint}")
  endif()
  add_library(found::${library} UNKNOWN IMPORTED)
  set_target_properties(found::${library} PROPERTIES IMPORTED_LOCATION ${location_of_${library}})
endforeach()

foreach(package CURL OpenSSL SQLite3 PostgreSQL)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "The ${package} library is missing. ${install_hint}")
  endif()
endforeach()
# libparquet exports most of an OpenSSL of its own. Unless the system's is searched first, that one
# calls into it and crashes.
target_link_options(CURL::libcurl INTERFACE
  "LINKER:--push-state,--no-as-needed,${OPENSSL_SSL_LIBRARY},${OPENSSL_CRYPTO_LIBRARY},--pop-state")

# Without importing it: OpenVINO's package would send telemetry.
function(python_package_dir package result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${folder} PARENT_SCOPE)
  # Its headers then have one path for ccache, also where pip builds in a temporary environment.
  file(CREATE_LINK ${folder}/include ${CMAKE_BINARY_DIR}/${package} SYMBOLIC)
endfunction()

# The wheel has no CMake files and no unversioned links, so its libraries are linked by path.
python_package_dir(pyarrow arrow_dir)
foreach(library arrow arrow_compute arrow_s3 parquet)
  file(GLOB location ${arrow_dir}/lib${library}.so.26??)
  if(NOT location)
    message(FATAL_ERROR "${arrow_dir} has no lib${library}.so.26xx: install pyarrow 26.")
  endif()
  add_library(wheel::${library} SHARED IMPORTED)
  set_target_properties(wheel::${library} PROPERTIES
    IMPORTED_LOCATION ${location} INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/pyarrow)
endforeach()

python_package_dir(openvino openvino_dir)
file(GLOB location ${openvino_dir}/libs/libopenvino.so.*)
add_library(wheel::openvino SHARED IMPORTED)
set_target_properties(wheel::openvino PROPERTIES
  IMPORTED_LOCATION ${location} INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/openvino)
