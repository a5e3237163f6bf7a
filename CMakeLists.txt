cmake_minimum_required(VERSION 3.20)
project(tutti VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Simulate, tune and run collective communication")

option(TUTTI_TESTS "Build the tests" ON)
option(TUTTI_WERROR "Treat compiler warnings as errors" OFF)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# In a wheel the libraries go inside the package that loads them.
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
  set(CMAKE_INSTALL_LIBDIR hccl/lib)
  set(CMAKE_INSTALL_INCLUDEDIR hccl/include)
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Layer.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

add_subdirectory(base)
add_subdirectory(topologies)
add_subdirectory(algos)
add_subdirectory(sim)
add_subdirectory(exec)
add_subdirectory(cli)
add_subdirectory(python)
add_subdirectory(scripts/bench/speed)
add_subdirectory(scripts/fit)
add_subdirectory(packaging)

if(TUTTI_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
