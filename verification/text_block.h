#ifndef TFLQ_VERIFICATION_TEXT_BLOCK_H_
#define TFLQ_VERIFICATION_TEXT_BLOCK_H_

#include <string>
#include <string_view>

#include "verification/escape.h"

namespace tflq {

// Lines for a terminal, each with a label in the margin. All text is escaped on its way in.
class TextBlock {
 public:
  void Line(std::string_view text) { text_ += EscapeForTerminal(text) + '\n'; }

  // A label that repeats the one above is left out.
  void Row(std::string_view label, std::string_view text) {
    std::string margin(label == label_ ? "" : label);
    margin.resize(kMargin, ' ');
    label_ = label;
    Line("  " + margin + std::string(text));
  }

  const std::string& text() const { return text_; }

 private:
  static constexpr size_t kMargin = 11;

  std::string label_;
  std::string text_;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_TEXT_BLOCK_H_
