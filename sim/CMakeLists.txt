pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid>=3.32)
tutti_layer(sim tutti_algos PkgConfig::SIMGRID Threads::Threads)
