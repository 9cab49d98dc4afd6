cmake_minimum_required(VERSION 3.22)
project(tflq VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Post-training quantizer for TensorFlow Lite models")

option(TFLQ_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(TFLQ_BUILD_BENCHMARKS "Build the kernel benchmarks, with Google Benchmark" OFF)
option(TFLQ_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TFLQ_PRECOMPILE_HEADERS "Speed up whole builds that use no compiler cache" OFF)
option(TFLQ_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Layers.cmake)
include(cmake/Dependencies.cmake)
include(cmake/TflqQuantize.cmake)

# Each layer uses only those above it.
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(graph)
add_subdirectory(schema)
add_subdirectory(runtime)
add_subdirectory(calibration)
add_subdirectory(verification)
add_subdirectory(converter)
add_subdirectory(api)
add_subdirectory(tools)

if(TFLQ_INSTALL)
  include(cmake/Install.cmake)
endif()
if(TFLQ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(TFLQ_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
