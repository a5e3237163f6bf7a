# Both are loaded by name and never linked, so they have no version in their names. GLib cannot be
# unloaded, and NCCL closes its plug-ins.
function(tutti_nccl_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed
                                      LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
endfunction()

tutti_nccl_library(nccl-tuner-tutti tuner.c)
target_link_libraries(nccl-tuner-tutti PRIVATE tutti_algos)
