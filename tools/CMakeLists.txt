add_executable(quantize_model command_line.cc commands.cc completion.cc main.cc manual.cc
               output_files.cc terminal.cc time_left.cc)
add_executable(tflq::quantize_model ALIAS quantize_model)
target_link_libraries(quantize_model PRIVATE tflq_api CLI11::CLI11)
# Unoptimized, CLI11 adds milliseconds to every start; at -O2 it adds much to the build.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O1)
tflq_unite_folders(quantize_model)
tflq_link_runtime(quantize_model)
set_target_properties(quantize_model PROPERTIES TFLQ_STATIC_ABSEIL ON)

tflq_embed(${tflq_licenses} ${CMAKE_CURRENT_BINARY_DIR}/licenses.inc)
target_include_directories(quantize_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
