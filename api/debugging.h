#ifndef TFLQ_API_DEBUGGING_H_
#define TFLQ_API_DEBUGGING_H_

#include "converter/core/options.h"

namespace tflq {

// Reads the environment variables for work on tflq itself, which are no part of its interface:
//   TFLQ_DUMP_GRAPHS     a folder that gets a listing of the graph after each pass
//   TFLQ_CHECK_REWRITES  if set, each float rewrite is checked on the calibration data
void AddDebugging(ConverterOptions& options);

}  // namespace tflq

#endif  // TFLQ_API_DEBUGGING_H_
