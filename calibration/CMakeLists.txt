# xxHash is used as a header.
find_path(TFLQ_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tflq_add_layer(calibration PUBLIC tflq_runtime)
target_include_directories(tflq_calibration SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/schema/generated
                           ${TFLQ_FLATBUFFERS_INCLUDE_DIR} ${TFLQ_XXHASH_INCLUDE_DIR})
