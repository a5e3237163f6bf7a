tutti_layer(exec tutti_algos Threads::Threads)
add_subdirectory(api)
