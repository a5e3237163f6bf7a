file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(tutti ${sources})
target_link_libraries(tutti PRIVATE tutti_sim tutti_exec ibverbs)
set_target_properties(tutti PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# report.c takes in the page's style and scripts.
file(GLOB_RECURSE assets report/*.css report/*.js report/*/LICENSE)
set_source_files_properties(report/report.c PROPERTIES OBJECT_DEPENDS "${assets}"
  COMPILE_DEFINITIONS TUTTI_REPORT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/report")

install(TARGETS tutti)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
