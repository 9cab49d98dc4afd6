#ifndef TFLQ_API_SPELLING_H_
#define TFLQ_API_SPELLING_H_

#include <string>
#include <string_view>

#include "tflq/tflq.h"

namespace tflq::api {

// Replaces each TFLQ_OPTION mention by the option's flag. One that names no option stays as it is.
std::string SpellOptions(std::string_view text);
// The same in every part of a report that holds sentences.
void SpellOptions(Report& report);

}  // namespace tflq::api

#endif  // TFLQ_API_SPELLING_H_
