pkg_check_modules(LIBXML2 REQUIRED IMPORTED_TARGET GLOBAL libxml-2.0)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(IGRAPH REQUIRED IMPORTED_TARGET GLOBAL igraph>=0.10)

tutti_layer(topologies tutti_base PkgConfig::LIBXML2 PkgConfig::YAML PkgConfig::IGRAPH)
# The run-time libraries never call graphs/max-flow.c, and so must not load igraph and its BLAS.
target_link_options(tutti_topologies INTERFACE LINKER:--as-needed)

# Builds in each FOLDER/NAME.json, as the text of NAME in tutti_KIND_names and tutti_KIND_texts.
function(build_in kind folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
    string(APPEND names "  \"${name}\",\n")
    string(APPEND texts "  \"${bytes}\",\n")
  endforeach()
  configure_file(presets/presets.c.in ${kind}.c @ONLY)
  target_sources(tutti_topologies PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${kind}.c)
endfunction()

build_in(preset presets)
build_in(fitted presets/costs)
