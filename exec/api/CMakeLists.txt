# Streams, memory and communicators share their state, and no symbol but those of include/ may be
# exported. So libhccl holds all the code, and libascendcl is an ELF filter on it: it names ACL's
# functions for the linker, and the loader binds those names to libhccl's.
# It compiles the run time itself, so that link-time optimisation covers a call's whole way.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.c acl/*.c hccl/*.c ../runtime/*.c)
add_library(hccl SHARED ${sources})
target_link_libraries(hccl PRIVATE tutti_exec)
# A device's worker may still be running the library's code when a program unloads it.
target_link_options(hccl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                 LINKER:-Bsymbolic LINKER:-z,nodelete)

# A small call passes through many small functions of these files.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files LANGUAGES C)
if(can_inline_across_files AND NOT TUTTI_SANITIZE)
  set_target_properties(hccl PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
  target_compile_options(hccl PRIVATE -fno-tree-slp-vectorize)
endif()

file(GLOB acl_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/acl/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${acl_headers})
foreach(header ${acl_headers})
  file(READ ${header} text)
  string(REGEX MATCHALL "acl[A-Za-z]+ \\(" declarations "${text}")
  foreach(declaration ${declarations})
    string(APPEND names "int ${declaration}void) { return ACL_ERROR_INTERNAL_ERROR; }\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ascendcl.c CONTENT "#define ACL_ERROR_INTERNAL_ERROR 500000\n${names}")
add_library(ascendcl SHARED ${CMAKE_CURRENT_BINARY_DIR}/ascendcl.c)
add_dependencies(ascendcl hccl)
target_link_options(ascendcl PRIVATE LINKER:--filter=libhccl.so.${PROJECT_VERSION_MAJOR})
set_target_properties(ascendcl PROPERTIES C_VISIBILITY_PRESET default INSTALL_RPATH $ORIGIN
                                          BUILD_WITH_INSTALL_RPATH ON EXPORT_COMPILE_COMMANDS OFF)

foreach(library hccl ascendcl)
  target_include_directories(${library} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()
install(TARGETS hccl ascendcl)

add_subdirectory(nccl)
add_subdirectory(gpu)
