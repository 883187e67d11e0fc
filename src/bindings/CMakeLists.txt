python_package_dir(nanobind nanobind_dir)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_dir}/cmake NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
tidemill_keep_apart(${sources})
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOSTRIP ${sources})
target_link_libraries(_native PRIVATE tidemill_cli tidemill_cluster)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/../pyarrow")
install(TARGETS _native DESTINATION tidemill)
