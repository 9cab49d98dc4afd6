cmake_minimum_required(VERSION 3.22)
project(tflq_c_example C)

find_package(tflq 0.1 REQUIRED)

add_executable(quantize quantize.c)
target_link_libraries(quantize PRIVATE tflq::c)
