#ifndef TFLQ_DATA_TOKENIZER_H_
#define TFLQ_DATA_TOKENIZER_H_

#include <optional>
#include <span>
#include <string_view>

#include "base/limits.h"
#include "base/status.h"

namespace tflq {

// The number of a special token such as "<bos>". `packed` is a tokenizer.json as a .litertlm holds
// it: its size in eight bytes, and then its text in zlib's format.
absl::StatusOr<std::optional<int32_t>> FindAddedToken(std::span<const uint8_t> packed,
                                                      std::string_view text, const Limits& limits);

}  // namespace tflq

#endif  // TFLQ_DATA_TOKENIZER_H_
