tflq_add_layer(runtime PUBLIC tflq_kernels tflq_graph tflq_schema)

if(TARGET Dependency::farmhash)
  target_link_libraries(tflq_runtime PRIVATE Dependency::farmhash)
  set_source_files_properties(ops/special/lsh_projection.cc PROPERTIES
    COMPILE_DEFINITIONS TFLQ_HAVE_FARMHASH)
endif()
