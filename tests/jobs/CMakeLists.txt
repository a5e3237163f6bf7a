# The rank that scripts/validate/faults.py and the tests of launchers start.
add_executable(survivor survivor.c)
target_link_libraries(survivor PRIVATE hccl ascendcl)
