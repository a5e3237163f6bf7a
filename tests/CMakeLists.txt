pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(WARNING "cmocka is missing, so no tests are built. Install libcmocka-dev.")
  return()
endif()

# Inlining at link time would take longer than the tests gain. The command and the libraries have it.
add_link_options(-fno-lto)

# Each test_*.c under tests/LAYER is a cmocka program, linked with that layer and with the other .c
# files of that folder.
function(tutti_layer_tests layer)
  file(GLOB_RECURSE programs CONFIGURE_DEPENDS ${layer}/test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS ${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  set(libraries tutti_${layer} PkgConfig::CMOCKA)
  if(helpers)
    add_library(${layer}_test_helpers STATIC ${helpers})
    target_link_libraries(${layer}_test_helpers PUBLIC ${libraries})
    set(libraries ${layer}_test_helpers)
  endif()
  foreach(program ${programs})
    get_filename_component(name ${program} NAME_WE)
    string(REPLACE "test_" "${layer}_" name ${name})
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE ${libraries})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

foreach(layer base topologies algos sim exec)
  tutti_layer_tests(${layer})
endforeach()

target_link_libraries(sim_targets PRIVATE libtutti)

add_subdirectory(hccl)
add_subdirectory(fuzz)
add_subdirectory(jobs)
add_subdirectory(verbs)
add_subdirectory(gpu)
add_subdirectory(nccl)

# cli/planning/test_recording.py records it.
add_executable(example_training ${PROJECT_SOURCE_DIR}/examples/training.c)
target_link_libraries(example_training PRIVATE hccl ascendcl)

add_test(NAME exec_neon COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-neon.sh)
set_tests_properties(exec_neon PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)

# Each test_*.py is a pytest file. The first python3 on PATH may be a private build that
# does not see the system's pytest, so every one is tried.
string(REPLACE ":" ";" python_folders "$ENV{PATH}:/usr/bin")
foreach(folder ${python_folders})
  if(NOT TUTTI_TEST_PYTHON AND EXISTS ${folder}/python3)
    execute_process(COMMAND ${folder}/python3 -c "import pytest" RESULT_VARIABLE status
                    OUTPUT_QUIET ERROR_QUIET)
    if(status EQUAL 0)
      set(TUTTI_TEST_PYTHON ${folder}/python3 CACHE FILEPATH "A Python that has pytest" FORCE)
    endif()
  endif()
endforeach()
if(NOT TUTTI_TEST_PYTHON)
  message(WARNING "No python3 has pytest, so the tests of the command will fail. Install it.")
  set(TUTTI_TEST_PYTHON python3)
endif()

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  string(REGEX REPLACE "^test_" "cli_" name ${name})
  add_test(NAME ${name}
           COMMAND ${TUTTI_TEST_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${script}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
                       ENVIRONMENT TUTTI_BINARY=${PROJECT_BINARY_DIR}/tutti)
endforeach()

# This test loads libtutti into Python, which then needs the sanitizer's run time loaded first.
if(TUTTI_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  set_property(TEST cli_python_tutti APPEND PROPERTY ENVIRONMENT
               LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0)
endif()
