pkg_check_modules(LIBXML2 REQUIRED IMPORTED_TARGET GLOBAL libxml-2.0)

tutti_layer(algos tutti_topologies PkgConfig::LIBXML2 ${CMAKE_DL_LIBS})
