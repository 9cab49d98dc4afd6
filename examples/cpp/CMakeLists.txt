cmake_minimum_required(VERSION 3.22)
project(tflq_cpp_example CXX)

# Or add_subdirectory(path/to/tflq tflq), which gives the same targets and function.
find_package(tflq 0.1 REQUIRED)

add_executable(quantize quantize.cc)
target_link_libraries(quantize PRIVATE tflq::tflq)

# Quantizing as a step of the build.
tflq_quantize(fashion_model
  MODEL ../fashion/model.tflite
  OUTPUT fashion_int8.tflite
  CALIB ../fashion/calib
  OPTIONS --mean 0 --std 255 --min-sqnr 20)
