tutti_layer(base PkgConfig::GLIB PkgConfig::CJSON m)
tutti_inline_together(types.c)
