# The programs of tests/gpu/test_gpu.py.
add_executable(gpu_client client.c)
target_link_libraries(gpu_client PRIVATE tutti-gpu Threads::Threads ${CMAKE_DL_LIBS})

function(tutti_gpu_double folder file definition)
  add_library(gpu_${folder} MODULE double.c)
  target_compile_definitions(gpu_${folder} PRIVATE ${definition})
  # A function of NCCL's interface takes its arguments whether or not the double needs them.
  target_compile_options(gpu_${folder} PRIVATE -Wno-unused-parameter)
  target_link_libraries(gpu_${folder} PRIVATE Threads::Threads)
  set_target_properties(gpu_${folder} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${folder} C_VISIBILITY_PRESET default
                        EXPORT_COMPILE_COMMANDS OFF)
endfunction()

tutti_gpu_double(nccl libnccl.so.2 NVIDIA)
tutti_gpu_double(rccl librccl.so.1 AMD)
tutti_gpu_double(lacking libnccl.so.2 WITHOUT_ALL_GATHER)
tutti_gpu_double(wrong libnccl.so.2 WRONG_SUMS)
