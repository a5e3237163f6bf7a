# kernels.py builds it.
add_executable(fit_kernel_times EXCLUDE_FROM_ALL kernel-times.c)
target_link_libraries(fit_kernel_times PRIVATE tutti_sim)

# costs.py builds and loads it.
add_library(fit_estimates MODULE EXCLUDE_FROM_ALL estimates.c)
target_link_libraries(fit_estimates PRIVATE tutti_sim)
