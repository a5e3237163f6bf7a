pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid>=3.32)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
tutti_layer(sim tutti_algos PkgConfig::SIMGRID PkgConfig::ZLIB Threads::Threads)
add_subdirectory(api)
