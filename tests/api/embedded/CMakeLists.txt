# A program that takes tflq in with add_subdirectory, and without codecs.
cmake_minimum_required(VERSION 3.22)
project(host CXX)

set(TFLQ_WITH_CODECS OFF)
add_subdirectory(../../.. tflq EXCLUDE_FROM_ALL)

add_executable(host host.cc)
target_link_libraries(host PRIVATE tflq::tflq)

tflq_quantize(small_model MODEL ../../../examples/fashion/model.tflite OUTPUT small.tflite
              OPTIONS --mode dynamic)
