tutti_layer(cli tutti_sim tutti_exec)
add_executable(tutti main.c)
target_link_libraries(tutti PRIVATE tutti_cli)
set_target_properties(tutti PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# libtutti takes in the commands that need no real ranks, and so none of the transports.
target_sources(libtutti PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/api/command.c)
target_link_libraries(libtutti PRIVATE tutti_cli)
target_link_options(libtutti PRIVATE LINKER:--as-needed)

# report.c takes in the page's style and scripts.
file(GLOB_RECURSE assets report/*.css report/*.js report/*/LICENSE)
set_source_files_properties(report/report.c PROPERTIES OBJECT_DEPENDS "${assets}"
  COMPILE_DEFINITIONS TUTTI_REPORT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/report")

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(commands/shared/libraries.c PROPERTIES
  COMPILE_DEFINITIONS TUTTI_LIBRARIES_FROM_COMMAND="${to_libraries}")

install(TARGETS tutti)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
