# Gives tflq::tflq (C++), tflq::c, tflq::quantize_model and the function tflq_quantize.
include("${CMAKE_CURRENT_LIST_DIR}/tflqTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TflqQuantize.cmake")
