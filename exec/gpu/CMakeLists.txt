# source.c takes in the kernels' text.
set(kernel_folder ${CMAKE_CURRENT_SOURCE_DIR}/rounds)
set_source_files_properties(rounds/source.c TARGET_DIRECTORY tutti_exec PROPERTIES
  OBJECT_DEPENDS "${kernel_folder}/table.h;${kernel_folder}/kernel.cu"
  COMPILE_DEFINITIONS TUTTI_KERNEL_FOLDER="${kernel_folder}")
