pkg_check_modules(LIBXML2 REQUIRED IMPORTED_TARGET GLOBAL libxml-2.0)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(IGRAPH REQUIRED IMPORTED_TARGET GLOBAL igraph>=0.10)

tutti_layer(topologies tutti_base PkgConfig::LIBXML2 PkgConfig::YAML PkgConfig::IGRAPH)
# The run-time libraries never call network/max-flow.c, and so must not load igraph and its BLAS.
target_link_options(tutti_topologies INTERFACE LINKER:--as-needed)

# Each presets/NAME.json is built in as the preset NAME.
file(GLOB presets CONFIGURE_DEPENDS presets/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
foreach(preset ${presets})
  get_filename_component(name ${preset} NAME_WE)
  file(READ ${preset} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
  string(APPEND preset_names "  \"${name}\",\n")
  string(APPEND preset_texts "  \"${bytes}\",\n")
endforeach()
configure_file(presets/presets.c.in presets.c @ONLY)
target_sources(tutti_topologies PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/presets.c)
