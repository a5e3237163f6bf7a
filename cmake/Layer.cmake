# tutti_layer(NAME LIBRARY...): the sources under the current folder, as the static library
# tutti_NAME. A new file needs no entry anywhere. A folder called api builds its own libraries.
function(tutti_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.cpp)
  list(FILTER sources EXCLUDE REGEX "/${name}/api/[^/]*$")
  add_library(tutti_${name} STATIC ${sources})
  target_include_directories(tutti_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                                  ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tutti_${name} PUBLIC ${ARGN})
endfunction()
