pkg_check_modules(TFLQ_CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng libtiff-4 libwebpdemux
                  libwebp stb sndfile samplerate libzip libdeflate libutf8proc RapidJSON)

tflq_add_layer(data PUBLIC tflq_calibration
               PRIVATE tflq_schema hwy::hwy nlohmann_json::nlohmann_json PkgConfig::RE2
                       PkgConfig::TFLQ_CODECS)
# Loops over pixels and elements, which GCC does not vectorize at -O2.
target_compile_options(tflq_data PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")
