tutti_layer(topologies tutti_base)
