pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs>=1.13)
tutti_layer(exec tutti_algos PkgConfig::IBVERBS Threads::Threads)
tutti_inline_together(cache.c signature.c engine/*.c kernels/kernels.c transport/frame.c
                      transport/shm*.c)
add_subdirectory(api)
add_subdirectory(vendor)
