find_package(CLI11 REQUIRED)

add_executable(quantize_model command_line.cc heap.cc main.cc output_files.cc terminal.cc)
add_executable(tflq::quantize_model ALIAS quantize_model)
target_link_libraries(quantize_model PRIVATE tflq_api CLI11::CLI11)
# Unoptimized, CLI11 adds milliseconds to every start; at -O2 it adds much to the build.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O1)
tflq_unite_folders(quantize_model)
set_target_properties(quantize_model PROPERTIES TFLQ_STATIC_ABSEIL ON)
