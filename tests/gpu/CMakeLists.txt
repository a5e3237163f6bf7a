# The double. A program that links to the target gpu_nccl asks for libnccl.so.2, like any other.
add_library(gpu_double_kernels OBJECT double/kernels.cpp)
target_include_directories(gpu_double_kernels PRIVATE ${PROJECT_SOURCE_DIR})
# A GPU faults on a misaligned access.
target_compile_options(gpu_double_kernels PRIVATE -O2 -Wno-unknown-pragmas -fno-strict-aliasing
                       -fno-exceptions -fsanitize=alignment -fsanitize-undefined-trap-on-error)

file(GLOB double_sources CONFIGURE_DEPENDS double/*.c)
function(tutti_gpu_double folder file definition)
  add_library(gpu_${folder} SHARED ${double_sources})
  target_compile_definitions(gpu_${folder} PRIVATE ${definition})
  # A function of NCCL's interface takes its arguments whether or not the double needs them.
  target_compile_options(gpu_${folder} PRIVATE -Wno-unused-parameter)
  # It takes only the kernels' text from tutti_exec. A shim must not see the calls that it makes to
  # itself, and its thread outlives a dlclose().
  target_link_libraries(gpu_${folder} PRIVATE gpu_double_kernels tutti_exec ${CMAKE_DL_LIBS})
  target_link_options(gpu_${folder} PRIVATE LINKER:--as-needed,-Bsymbolic-functions,-z,nodelete)
  set_target_properties(gpu_${folder} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${folder} LINKER_LANGUAGE C)
  if(NOT folder STREQUAL nccl)
    set_target_properties(gpu_${folder} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()

tutti_gpu_double(nccl libnccl.so.2 NVIDIA)
tutti_gpu_double(rccl librccl.so.1 AMD)
tutti_gpu_double(lacking libnccl.so.2 WITHOUT_ALL_GATHER)
tutti_gpu_double(wrong libnccl.so.2 WRONG_SUMS)

# The programs of tests/gpu/test_gpu.py.
add_executable(gpu_client client.c)
target_link_libraries(gpu_client PRIVATE tutti-gpu Threads::Threads ${CMAKE_DL_LIBS})
add_executable(gpu_example ${PROJECT_SOURCE_DIR}/examples/gpus.c)
target_include_directories(gpu_example PRIVATE include)
target_link_libraries(gpu_example PRIVATE tutti-gpu gpu_nccl)

# These load the library as tutti does, so scripts/test-gpu.sh can give them the real one.
add_library(gpu_test_support STATIC support.c)
target_link_libraries(gpu_test_support PUBLIC exec_test_helpers)
foreach(program bits compile speed test_kernels test_double test_ordering)
  string(REPLACE test_ "" name gpu_${program})
  add_executable(${name} ${program}.c)
  target_link_libraries(${name} PRIVATE gpu_test_support)
  add_dependencies(${name} gpu_nccl)
  if(program MATCHES ^test_)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300
                         ENVIRONMENT TUTTI_NCCL_LIBRARY=$<TARGET_FILE:gpu_nccl>)
  endif()
endforeach()
target_link_libraries(gpu_double PRIVATE gpu_nccl)
target_link_libraries(gpu_ordering PRIVATE gpu_nccl)
