# An object library, so that a shared library made from it keeps the public functions.
add_library(tflq_api OBJECT bridge.cc caller_data.cc check_options.cc custom_op.cc feeds.cc files.cc
            quantize.cc reporting.cc run.cc set_option.cc verify.cc)
target_include_directories(tflq_api PUBLIC include)
target_link_libraries(tflq_api PUBLIC tflq_flags PRIVATE tflq_converter)
set_source_files_properties(files.cc PROPERTIES COMPILE_DEFINITIONS TFLQ_VERSION="${PROJECT_VERSION}")
if(TFLQ_WITH_CODECS)
  target_link_libraries(tflq_api PRIVATE tflq_data)
else()
  target_sources(tflq_api PRIVATE no_codecs.cc)
endif()
