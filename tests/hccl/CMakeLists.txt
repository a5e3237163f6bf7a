# A program that knows only the installed headers. tests/cli/test_hccl*.py run its scenarios.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(hccl_scenarios ${sources})
target_link_libraries(hccl_scenarios PRIVATE hccl ascendcl Threads::Threads)
