pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs>=1.13)
tutti_layer(exec tutti_algos PkgConfig::IBVERBS Threads::Threads)
add_subdirectory(api)
add_subdirectory(vendor)
