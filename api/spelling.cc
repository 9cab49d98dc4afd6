#include "api/spelling.h"

#include <algorithm>

#include "api/option_table.h"
#include "base/option_mention.h"

namespace tflq::api {

std::string SpellOptions(std::string_view text) {
  std::string spelled;
  for (size_t open = text.find(kMentionOpen); open != std::string_view::npos;
       open = text.find(kMentionOpen)) {
    spelled.append(text.substr(0, open));
    text.remove_prefix(open + kMentionOpen.size());
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    std::string name(text.substr(0, end));
    std::ranges::replace(name, '_', '-');
    if (text.substr(name.size()).starts_with(kMentionClose) && FindOption(name) != nullptr) {
      spelled.append("--").append(name);
      text.remove_prefix(name.size() + kMentionClose.size());
    } else {
      spelled.append(kMentionOpen);
    }
  }
  return spelled.append(text);
}

void SpellOptions(Report& report) {
  const auto spell = [](std::string& text) { text = SpellOptions(text); };
  spell(report.summary);
  spell(report.json);
  std::ranges::for_each(report.warnings, spell);
  std::ranges::for_each(report.failed_gates, spell);
  // The other documents hold no sentences, and programs read the names in them.
  for (auto& [document, text] : report.documents) {
    if (document == Document::kHtml || document == Document::kJUnit) spell(text);
  }
}

}  // namespace tflq::api
