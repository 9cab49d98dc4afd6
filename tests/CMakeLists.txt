add_subdirectory(support)

add_custom_target(unit_tests)

# On Linux a test of the shared libraries could not be linked statically.
function(tflq_link_test_runtime target)
  if(MINGW)
    tflq_link_runtime(${target})
  endif()
endfunction()

# One program for each folder of tests.
function(tflq_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  string(REPLACE "/" "_" name ${folder}_test)
  add_executable(${name} ${sources})
  tflq_unite_folders(${name})
  # Optimizing the tests themselves would triple their build time.
  target_compile_options(${name} PRIVATE $<IF:$<BOOL:${MSVC}>,/Od,-O0>)
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gtest_main)
  tflq_link_test_runtime(${name})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  add_dependencies(unit_tests ${name})
endfunction()

tflq_add_tests(base tflq_base)
add_executable(base_test_child base/child/main.cc)
target_link_libraries(base_test_child PRIVATE tflq_base)
tflq_link_test_runtime(base_test_child)
target_compile_definitions(base_test PRIVATE TFLQ_CHILD_PROGRAM="$<TARGET_FILE:base_test_child>")
add_dependencies(base_test base_test_child)

tflq_add_tests(kernels tflq_kernels hwy::hwy Dependency::gemmlowp)

tflq_add_tests(graph tflq_graph tflq_test_support)

tflq_add_tests(schema tflq_schema tflq_test_support)
target_include_directories(schema_test SYSTEM PRIVATE ${TFLQ_FLATBUFFERS_INCLUDE_DIR})

tflq_add_tests(runtime tflq_test_support)

tflq_add_tests(calibration tflq_test_support)

tflq_add_tests(verification tflq_verification tflq_test_support)

tflq_add_tests(converter tflq_converter tflq_test_support Eigen3::Eigen)
target_compile_definitions(converter_test PRIVATE TFLQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_executable(table_obstacles converter/table_obstacles/main.cc)
target_link_libraries(table_obstacles PRIVATE tflq_converter)
tflq_link_test_runtime(table_obstacles)

tflq_add_tests(api tflq tflq_c tflq_test_support)

tflq_add_tests(tools tflq_base)
target_sources(tools_test PRIVATE ${PROJECT_SOURCE_DIR}/tools/time_left.cc)

tflq_add_tests(options tflq_api)
target_compile_definitions(options_test PRIVATE TFLQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

if(TFLQ_WITH_CODECS)
  tflq_add_tests(data tflq_data tflq_test_support hwy::hwy)
  add_subdirectory(fuzz)
endif()
