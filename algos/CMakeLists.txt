tutti_layer(algos tutti_topologies ${CMAKE_DL_LIBS})
