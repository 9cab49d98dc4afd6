#ifndef TFLQ_BASE_OPTION_MENTION_H_
#define TFLQ_BASE_OPTION_MENTION_H_

#include <string_view>

// Messages often name the option that is the way out, but only api/ knows how options are spelled.
// Lower layers write `"leave out " TFLQ_OPTION(io_type)`, and api/ replaces each mention in the
// text that it hands out. Escaping for JSON, XML or HTML leaves a mention as it is.
#define TFLQ_OPTION(id) "{option:" #id "}"

namespace tflq {

inline constexpr std::string_view kMentionOpen = "{option:";
inline constexpr std::string_view kMentionClose = "}";

}  // namespace tflq

#endif  // TFLQ_BASE_OPTION_MENTION_H_
