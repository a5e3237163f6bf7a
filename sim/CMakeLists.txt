pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid>=3.32)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
tutti_layer(sim tutti_algos PkgConfig::SIMGRID PkgConfig::ZLIB Threads::Threads)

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
