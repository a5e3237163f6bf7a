tutti_layer(base PkgConfig::GLIB PkgConfig::CJSON m)
