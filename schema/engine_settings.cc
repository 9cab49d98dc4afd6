#include "schema/engine_settings.h"

#include <algorithm>

namespace tflq {
namespace {

// A protocol buffer without its schema. Damage anywhere in it or below clears `whole`.
class Message {
 public:
  Message(std::span<const uint8_t> bytes, bool& whole) : bytes_(bytes), whole_(&whole) {}

  std::vector<Message> Repeated(uint64_t number) const {
    std::vector<Message> found;
    for (Message rest = *this; !rest.bytes_.empty() && *whole_;) {
      const uint64_t tag = rest.TakeVarint();
      const Message value = rest.TakeValue(tag % 8);
      if (tag / 8 == number) found.push_back(value);
    }
    return found;
  }

  // As in the format, the last one counts, and one that is absent is empty or zero.
  Message operator[](uint64_t number) const {
    const std::vector<Message> found = Repeated(number);
    return found.empty() ? Message({}, *whole_) : found.back();
  }

  std::string Text() const { return {bytes_.begin(), bytes_.end()}; }
  int32_t Number() const { return bytes_.empty() ? 0 : Numbers()[0]; }
  std::vector<int32_t> Numbers() const {
    std::vector<int32_t> numbers;
    for (Message rest = *this; !rest.bytes_.empty();)
      numbers.push_back(static_cast<int32_t>(rest.TakeVarint()));
    return numbers;
  }

 private:
  std::span<const uint8_t> Take(uint64_t count) {
    *whole_ = *whole_ && count <= bytes_.size();
    const std::span<const uint8_t> taken = bytes_.first(std::min<uint64_t>(count, bytes_.size()));
    bytes_ = bytes_.subspan(taken.size());
    return taken;
  }

  uint64_t TakeVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes_.empty(); shift += 7) {
      const uint8_t byte = Take(1)[0];
      value |= uint64_t{byte & 127U} << shift;
      if (byte < 128) return value;
    }
    *whole_ = false;
    return 0;
  }

  Message TakeValue(uint64_t wire_type) {
    enum { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
    if (wire_type == kDelimited) return {Take(TakeVarint()), *whole_};
    if (wire_type == kFixed64 || wire_type == kFixed32)
      return {Take(wire_type == kFixed64 ? 8 : 4), *whole_};
    *whole_ = *whole_ && wire_type == kVarint;
    const std::span<const uint8_t> before = bytes_;
    TakeVarint();
    return {before.first(before.size() - bytes_.size()), *whole_};
  }

  std::span<const uint8_t> bytes_;
  bool* whole_;
};

absl::Status DamagedSection(std::string_view what) {
  return Invalid("the container's ", what, " is damaged; download or export it again");
}

}  // namespace

absl::StatusOr<ExecutorSettings> ReadExecutorSettings(std::span<const uint8_t> message) {
  enum { kGlobalKeys = 1, kGlobalValues, kLocalKeys, kLocalValues };
  bool whole = true;
  const Message language_model = Message(message, whole)[1];
  ExecutorSettings settings = {.sliding_window = language_model[3][3].Number()};
  for (const Message& state : language_model.Repeated(2)) {
    const int32_t type = state[6].Number();
    const bool is_cache = type >= kGlobalKeys && type <= kLocalValues;
    settings.states.push_back({state[1].Text(), state[2].Text(), state[3].Text(), state[4].Text(),
                               is_cache ? std::optional(state[7].Number()) : std::nullopt,
                               is_cache && type >= kLocalKeys});
  }
  if (!whole) return DamagedSection("executor metadata");
  return settings;
}

absl::StatusOr<StartToken> ReadStartToken(std::span<const uint8_t> prompt_settings) {
  bool whole = true;
  const Message token = Message(prompt_settings, whole)[1];
  StartToken start = {.text = token[2].Text()};
  for (const Message& packed : token[1].Repeated(1))
    std::ranges::copy(packed.Numbers(), std::back_inserter(start.ids));
  if (!whole) return DamagedSection("metadata");
  return start;
}

absl::StatusOr<std::optional<int32_t>> FindPiece(std::span<const uint8_t> tokenizer,
                                                 std::string_view text) {
  bool whole = true;
  const std::vector<Message> pieces = Message(tokenizer, whole).Repeated(1);
  const auto found =
      std::ranges::find_if(pieces, [&](const Message& piece) { return piece[1].Text() == text; });
  if (!whole) return DamagedSection("tokenizer");
  if (found == pieces.end()) return std::nullopt;
  return static_cast<int32_t>(found - pieces.begin());
}

}  // namespace tflq
