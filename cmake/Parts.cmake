add_library(tidemill_settings INTERFACE)
target_include_directories(tidemill_settings INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(tidemill_settings INTERFACE XXH_INLINE_ALL)
# Without contraction, the compiler's choice of fused multiply-adds cannot change a result.
target_compile_options(tidemill_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
  # GCC 12 sees overlaps in std::string that are not there, and takes a batch's files for headers.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-subobject-linkage>)

# Highway includes a file again for each instruction set. And in a batch, a name from `using
# namespace` would silently give way to another file's.
function(tidemill_keep_apart)
  foreach(source ${ARGN})
    file(STRINGS ${source} reasons REGEX "foreach_target\\.h|^using namespace")
    if(reasons)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# tidemill_part(NAME LIBRARY...) makes tidemill_NAME from the sources in the current folder.
function(tidemill_part name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(tidemill_${name} STATIC ${sources})
  target_link_libraries(tidemill_${name} PUBLIC tidemill_settings ${ARGN})
  tidemill_keep_apart(${sources})
endfunction()
