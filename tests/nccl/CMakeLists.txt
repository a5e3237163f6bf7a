# The programs of this folder's Python tests.
add_executable(nccl_tuner_host tuner-host.c)
target_link_libraries(nccl_tuner_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(nccl_tuner_host nccl-tuner-tutti)
