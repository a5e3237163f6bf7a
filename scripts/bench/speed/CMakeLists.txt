# The programs of scripts/bench/mpi.py, which builds them.
add_executable(speed_limit EXCLUDE_FROM_ALL limit.c)
target_link_libraries(speed_limit PRIVATE tutti_exec)

add_executable(speed_hccl EXCLUDE_FROM_ALL timer.c hccl.c)
target_link_libraries(speed_hccl PRIVATE hccl ascendcl)
