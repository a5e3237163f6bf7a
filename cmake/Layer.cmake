# tutti_layer(NAME LIBRARY...): the sources under the current folder, as the static library
# tutti_NAME. A new file needs no entry anywhere. A folder called api builds its own libraries.
function(tutti_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.cpp)
  list(FILTER sources EXCLUDE REGEX "/${name}/api/")
  add_library(tutti_${name} STATIC ${sources})
  target_include_directories(tutti_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                                  ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tutti_${name} PUBLIC ${ARGN})
endfunction()

# tutti_public_library(NAME SOURCE...): an installed library that exports only what its headers in
# include/ declare.
function(tutti_public_library name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${name})
endfunction()

# tutti_inline_together(PATTERN...): lets calls between such files be inlined. A small collective
# passes through dozens of short functions. For all files it would slow every link. Copies by
# vectors are turned off there, since they stall on fields that were just written one by one.
function(tutti_inline_together)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  # The C++ driver links the command, and can read only its own version's bytecode.
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_ID STREQUAL GNU
     AND CMAKE_C_COMPILER_VERSION VERSION_EQUAL CMAKE_CXX_COMPILER_VERSION
     AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT TUTTI_SANITIZE)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-flto;-ffat-lto-objects;-fno-tree-slp-vectorize")
  endif()
endfunction()
