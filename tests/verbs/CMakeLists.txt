# These programs need the virtual machine, in which scripts/test-verbs.sh runs them.
add_library(verbs_fabric STATIC fabric.c)
target_link_libraries(verbs_fabric PUBLIC exec_test_helpers)

foreach(name nics memory failover bandwidth)
  add_executable(verbs_${name} ${name}.c)
  target_link_libraries(verbs_${name} PRIVATE verbs_fabric)
endforeach()

add_executable(verbs_hccl hccl.c)
target_link_libraries(verbs_hccl PRIVATE verbs_fabric hccl ascendcl)
