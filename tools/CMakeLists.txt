find_package(CLI11 REQUIRED)

add_executable(quantize_model command_line.cc flags.cc main.cc output_files.cc terminal.cc)
add_executable(tflq::quantize_model ALIAS quantize_model)
target_link_libraries(quantize_model PRIVATE tflq_api CLI11::CLI11)
# Parsing flags takes no time, and optimizing CLI11 takes much.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(quantize_model PROPERTIES TFLQ_STATIC_ABSEIL ON)
