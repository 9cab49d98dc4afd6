#include <bit>
#include <cstring>
#include <optional>

#include "schema/model_file.h"

// The verifier of FlexBuffers 2.0 accepts keys without an end and key lists of the wrong length,
// and its reader then leaves the buffer. A flat map of scalars is short enough to read with checks.

namespace tflq {
namespace {

enum FlexType { kInt = 1, kUint = 2, kFloat = 3, kMap = 9, kBool = 26 };

constexpr uint64_t kMostFields = 1024;
constexpr size_t kLongestKey = 1024;

// Reads that fail give 0 and clear ok().
class FlexReader {
 public:
  explicit FlexReader(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool ok() const { return ok_; }

  // Positions may have wrapped around, which makes them too large.
  uint64_t Unsigned(uint64_t at, uint64_t width) {
    ok_ = ok_ && (width == 1 || width == 2 || width == 4 || width == 8) && at < bytes_.size() &&
          width <= bytes_.size() - at;
    uint64_t value = 0;
    if (ok_) std::memcpy(&value, &bytes_[at], width);
    return value;
  }

  // Offsets point backward.
  uint64_t Follow(uint64_t at, uint64_t width) { return at - Unsigned(at, width); }

  std::string Key(uint64_t at) {
    std::string key;
    while (const uint64_t letter = Unsigned(at++, 1)) {
      key += static_cast<char>(letter);
      ok_ = key.size() <= kLongestKey;
    }
    return key;
  }

  std::optional<Attributes::Value> Scalar(uint64_t type, uint64_t at, uint64_t width) {
    const uint64_t bits = Unsigned(at, width);
    if (!ok_) return std::nullopt;
    if (type == kUint || type == kBool) return static_cast<int64_t>(bits);
    if (type == kInt) {
      const uint64_t unused = 64 - 8 * width;
      return static_cast<int64_t>(bits << unused) >> unused;
    }
    if (type != kFloat || width < 4) return std::nullopt;
    return width == 8 ? std::bit_cast<double>(bits)
                      : double{std::bit_cast<float>(static_cast<uint32_t>(bits))};
  }

 private:
  std::span<const uint8_t> bytes_;
  bool ok_ = true;
};

}  // namespace

absl::StatusOr<Attributes> ReadFlexOptions(const Bytes& custom_options) {
  constexpr std::string_view kNoMap = "its custom options are not a FlexBuffer map";
  FlexReader reader(custom_options.span());
  const uint64_t size = custom_options.size();
  const uint64_t root_width = reader.Unsigned(size - 1, 1);
  const uint64_t root_type = reader.Unsigned(size - 2, 1);
  const uint64_t width = uint64_t{1} << (root_type & 3);
  const uint64_t values = reader.Follow(size - 2 - root_width, root_width);
  const uint64_t count = reader.Unsigned(values - width, width);
  const uint64_t key_width = reader.Unsigned(values - 2 * width, width);
  const uint64_t keys = reader.Follow(values - 3 * width, width);
  TFLQ_ENSURE(reader.ok() && root_type >> 2 == kMap && count <= kMostFields, kNoMap);

  Attributes options;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string key = reader.Key(reader.Follow(keys + i * key_width, key_width));
    const uint64_t type = reader.Unsigned(values + count * width + i, 1) >> 2;
    if (auto value = reader.Scalar(type, values + i * width, width)) {
      options.Set(key, *std::move(value));
    }
    TFLQ_ENSURE(reader.ok(), kNoMap);
  }
  return options;
}

}  // namespace tflq
