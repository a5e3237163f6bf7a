# It holds the code of libtutti-nccl, whose functions of NCCL it calls but does not export. The
# loader is compiled again because nothing is exported from a static library.
tutti_public_library(tutti-gpu ../../gpu/loader.c collectives.c comms.c init.c submit.c)
target_link_libraries(tutti-gpu PRIVATE tutti_shim tutti_exec ${CMAKE_DL_LIBS})
target_link_options(tutti-gpu PRIVATE LINKER:--as-needed LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
