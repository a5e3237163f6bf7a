tutti_layer(algos tutti_topologies PkgConfig::LIBXML2 ${CMAKE_DL_LIBS})
tutti_inline_together(schedule/*.c call/call.c)
