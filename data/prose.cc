#include "data/prose.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "data/formats/table.h"

namespace tflq::data_io {
namespace {

// The key under which Hugging Face's tokenizers give what an input with this name takes.
std::string TokenizerKey(const InputSpec& input) {
  const std::string name = Folded(input.name);
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return has("mask")                     ? "attention_mask"
         : has("type") || has("segment") ? "token_type_ids"
                                         : "input_ids";
}

}  // namespace

bool HoldsProse(const std::string& path, const Request& request) {
  constexpr int64_t kJudgedBytes = 4096;
  constexpr int64_t kShortestText = 16;
  // Token numbers have a batch and a length. Keras leaves them float, but then they are many.
  const auto may_take_tokens = [](const InputSpec& input) {
    const bool is_long =
        std::ranges::count(input.pattern, -1) > 0 || NumElements(input.shape) >= kShortestText;
    return BoundsOf(input.fed_type).hi > 0 || (input.shape.size() <= 2 && is_long);
  };
  if (std::ranges::none_of(request.inputs, may_take_tokens)) return false;
  absl::StatusOr<BytesPtr> file = request.open(path);
  if (file.ok()) file = AsUtf8(*file);
  if (!file.ok()) return false;
  // A header is words too, so the end of the file is judged, from after its first line on.
  const int64_t length = std::min((*file)->size(), kJudgedBytes);
  const auto bytes = (*file)->Read((*file)->size() - length, length);
  if (!bytes.ok()) return false;
  std::string_view text = AsText(*bytes);
  if (const size_t end = text.find('\n'); end < text.size() - 1) text.remove_prefix(end);
  const auto is_letter = [](unsigned char c) { return absl::ascii_isalpha(c) || c >= 0x80; };
  return std::ranges::count_if(text, is_letter) >
         2 * std::ranges::count_if(text, absl::ascii_isdigit);
}

std::string AdviceOnText(std::span<const InputSpec> inputs) {
  const int32_t length = inputs[0].pattern.empty() ? -1 : inputs[0].pattern.back();
  const auto entry = [](std::string* text, const InputSpec& input) {
    *text += Cat("'", input.name, "': t['", TokenizerKey(input), "']");
  };
  return Cat("Text has to go through the model's own tokenizer first. With Hugging Face's: ",
             "t = tokenizer(texts, truncation=True, return_tensors='np', ",
             length > 1 ? Cat("padding='max_length', max_length=", length) : "padding=True",
             "); numpy.savez('texts.npz', **{", absl::StrJoin(inputs, ", ", entry),
             "}). Then give texts.npz");
}

}  // namespace tflq::data_io
