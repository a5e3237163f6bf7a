# The packages find the libraries two folders above their own, so the whole prefix may move.
file(GLOB packages CONFIGURE_DEPENDS */__init__.py)
list(TRANSFORM packages REPLACE "/__init__.py$" "")
set(destination ${CMAKE_INSTALL_LIBDIR}/python3/dist-packages)
if(SKBUILD)
  set(destination .)
endif()
install(DIRECTORY ${packages} DESTINATION ${destination} PATTERN __pycache__ EXCLUDE)

# `tutti record` finds its package in a build as it does in an installed tree.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/python3/dist-packages)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tutti_record
     ${PROJECT_BINARY_DIR}/lib/python3/dist-packages/tutti_record SYMBOLIC)
