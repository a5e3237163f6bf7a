# The command gets this folder through tutti_exec; programs get the public part as libtutti-gpu.
tutti_public_library(tutti-gpu loader.c comms.c collectives.c)
target_link_libraries(tutti-gpu PRIVATE tutti_base Threads::Threads ${CMAKE_DL_LIBS})
