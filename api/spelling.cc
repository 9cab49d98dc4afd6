#include "api/spelling.h"

#include <algorithm>

#include "base/option_mention.h"

namespace tflq {

std::string SpellOptions(std::string_view text) {
  std::string spelled;
  while (true) {
    const size_t open = text.find(kMentionOpen);
    const size_t close = text.find(kMentionClose, open);
    if (close == std::string_view::npos) return spelled.append(text);
    std::string flag(text.substr(open, close - open).substr(kMentionOpen.size()));
    std::ranges::replace(flag, '_', '-');
    spelled.append(text.substr(0, open)).append("--").append(flag);
    text.remove_prefix(close + kMentionClose.size());
  }
}

}  // namespace tflq
