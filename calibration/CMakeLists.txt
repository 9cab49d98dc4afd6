tflq_add_layer(calibration EXCLUDE "^data/" PUBLIC tflq_runtime)

option(TFLQ_WITH_CODECS "Build the readers of image, archive and other data files" ON)
if(TFLQ_WITH_CODECS)
  add_subdirectory(data)
endif()
