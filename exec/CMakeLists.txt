tutti_layer(exec tutti_algos Threads::Threads)
