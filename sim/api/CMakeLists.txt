# The command's target has the name "tutti" already.
tutti_public_library(libtutti model.c)
set_target_properties(libtutti PROPERTIES OUTPUT_NAME tutti)
target_link_libraries(libtutti PRIVATE tutti_sim)
