tutti_layer(cli tutti_algos tutti_exec)
