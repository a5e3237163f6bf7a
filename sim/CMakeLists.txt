pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid>=3.32)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)
tutti_layer(sim tutti_algos PkgConfig::SIMGRID PkgConfig::ZLIB PkgConfig::PROTOBUF_C
            Threads::Threads)
tutti_inline_together(flows/*.c core/*.c)

# Generated while configuring, so that linters find the header before anything is built.
set(generated ${PROJECT_BINARY_DIR}/protobuf)
file(MAKE_DIRECTORY ${generated})
execute_process(COMMAND ${PROTOC_C} --c_out=${generated} chakra.proto
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/workload/readers COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS workload/readers/chakra.proto)
target_sources(tutti_sim PRIVATE ${generated}/chakra.pb-c.c)
target_include_directories(tutti_sim SYSTEM PRIVATE ${generated})

# The files of capacity/families are built in, as one text.
file(GLOB families CONFIGURE_DEPENDS capacity/families/*.ini)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${families})
foreach(family ${families})
  file(READ ${family} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  string(APPEND family_bytes ${bytes})
endforeach()
configure_file(capacity/families.c.in families.c @ONLY)
target_sources(tutti_sim PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/families.c)

add_subdirectory(api)
