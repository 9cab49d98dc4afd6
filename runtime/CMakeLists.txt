tflq_add_layer(runtime PUBLIC tflq_kernels tflq_graph tflq_schema)

# Only LSH_PROJECTION needs FarmHash; without it that operator is refused.
find_library(FARMHASH_LIBRARY farmhash)
find_path(FARMHASH_INCLUDE_DIR farmhash.h)
if(FARMHASH_LIBRARY AND FARMHASH_INCLUDE_DIR)
  target_link_libraries(tflq_runtime PRIVATE ${FARMHASH_LIBRARY})
  target_include_directories(tflq_runtime PRIVATE ${FARMHASH_INCLUDE_DIR})
  set_source_files_properties(ops/special/lsh_projection.cc PROPERTIES
    COMPILE_DEFINITIONS TFLQ_HAVE_FARMHASH)
endif()
