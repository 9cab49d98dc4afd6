add_library(tflq_fuzz_targets STATIC container_target.cc data_targets.cc model_targets.cc)
target_link_libraries(tflq_fuzz_targets PUBLIC tflq_converter tflq_data tflq_schema
                      tflq_test_support)

add_executable(fuzz_test findings_test.cc)
target_compile_definitions(fuzz_test PRIVATE
                           TFLQ_FINDINGS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/findings")
target_link_libraries(fuzz_test PRIVATE tflq_fuzz_targets GTest::gtest_main)
tflq_link_test_runtime(fuzz_test)
add_test(NAME fuzz_test COMMAND fuzz_test --gtest_brief=1)
add_dependencies(unit_tests fuzz_test)

# scripts/fuzz sets this, and instruments all code through the compiler flags.
option(TFLQ_BUILD_FUZZERS "Build the libFuzzer program; needs clang" OFF)
if(TFLQ_BUILD_FUZZERS)
  add_executable(fuzzer fuzzer.cc mutate_model.cc)
  # Only the code under test should guide the search.
  target_compile_options(fuzzer PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzzer PRIVATE tflq_fuzz_targets)
endif()
