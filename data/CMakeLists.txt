pkg_check_modules(TFLQ_CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng zlib libdeflate)

tflq_add_layer(data PUBLIC tflq_calibration PRIVATE tflq_schema hwy::hwy PkgConfig::TFLQ_CODECS)
# Loops over pixels and elements, which GCC does not vectorize at -O2.
set_source_files_properties(elements.cc image/image.cc PROPERTIES COMPILE_OPTIONS
                            "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")
