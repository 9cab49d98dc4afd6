#ifndef TFLQ_API_SPELLING_H_
#define TFLQ_API_SPELLING_H_

#include <string>
#include <string_view>

namespace tflq {

// Replaces each TFLQ_OPTION mention by the option's flag.
std::string SpellOptions(std::string_view text);

}  // namespace tflq

#endif  // TFLQ_API_SPELLING_H_
