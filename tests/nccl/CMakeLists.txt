# The programs of this folder's Python tests.
add_executable(nccl_tuner_host tuner-host.c)
target_link_libraries(nccl_tuner_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(nccl_tuner_host nccl-tuner-tutti)

# NVIDIA's own header serves where it is new enough to have all that the program calls.
find_path(TUTTI_NCCL_INCLUDE nccl.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
set(header_folder ${CMAKE_CURRENT_SOURCE_DIR}/include)
if(EXISTS ${TUTTI_NCCL_INCLUDE}/nccl.h AND EXISTS ${TUTTI_NCCL_INCLUDE}/cuda_runtime.h)
  file(STRINGS ${TUTTI_NCCL_INCLUDE}/nccl.h is_new REGEX "ncclAlltoAll")
  if(is_new)
    set(header_folder ${TUTTI_NCCL_INCLUDE})
  endif()
endif()

add_executable(nccl_program program.c program-calls.c)
add_library(nccl_module MODULE program.c program-calls.c)
add_executable(nccl_probe probe.c)
foreach(target nccl_program nccl_module nccl_probe)
  target_include_directories(${target} SYSTEM PRIVATE ${header_folder})
  target_link_libraries(${target} PRIVATE gpu_nccl Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

add_executable(rccl_program program.c program-calls.c)
target_include_directories(rccl_program PRIVATE include)
target_compile_definitions(rccl_program PRIVATE AMD)
target_link_libraries(rccl_program PRIVATE gpu_rccl Threads::Threads)
set_target_properties(nccl_module rccl_program PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(nccl_load_privately load-privately.c)
target_link_libraries(nccl_load_privately PRIVATE ${CMAKE_DL_LIBS})

# The programs of scripts/bench/preload.py, which builds them.
set(bench ${PROJECT_SOURCE_DIR}/scripts/bench/preload)
add_library(preload_empty_calls SHARED EXCLUDE_FROM_ALL ${bench}/empty-calls.c)
target_link_libraries(preload_empty_calls PUBLIC gpu_nccl)
target_link_options(preload_empty_calls PRIVATE LINKER:--no-as-needed)
add_executable(preload_timer EXCLUDE_FROM_ALL ${bench}/timer.c)
target_include_directories(preload_timer PRIVATE include)
target_link_libraries(preload_timer PRIVATE preload_empty_calls)
