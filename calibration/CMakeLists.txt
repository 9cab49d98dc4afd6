tflq_add_layer(calibration PUBLIC tflq_runtime PRIVATE absl::int128 Dependency::xxhash)
target_include_directories(tflq_calibration SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/schema/generated
                           ${TFLQ_FLATBUFFERS_INCLUDE_DIR})
