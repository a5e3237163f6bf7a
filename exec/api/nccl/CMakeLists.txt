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

file(GLOB shim_sources CONFIGURE_DEPENDS *.c)
list(FILTER shim_sources EXCLUDE REGEX "/tuner.c$")
# libtutti-gpu holds the same code.
add_library(tutti_shim OBJECT ${shim_sources})
target_link_libraries(tutti_shim PUBLIC tutti_exec)
tutti_nccl_library(tutti-nccl)
target_link_libraries(tutti-nccl PRIVATE tutti_shim)

file(REAL_PATH ${pkgcfg_lib_LIBXML2_xml2} libxml2)
string(REGEX MATCH "libxml2\\.so\\.[0-9]+" libxml2 ${libxml2})
set_source_files_properties(late-xml.c PROPERTIES COMPILE_DEFINITIONS TUTTI_LIBXML2="${libxml2}")
