#include "data/tokenizer.h"

#include <libdeflate.h>

#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>

namespace tflq {

absl::StatusOr<std::optional<int32_t>> FindAddedToken(std::span<const uint8_t> packed,
                                                      std::string_view text, const Limits& limits) {
  constexpr char kDamaged[] = "the container's tokenizer is damaged; download or export it again";
  // Deflate shrinks nothing further.
  constexpr uint64_t kBestRatio = 1032;
  uint64_t size = 0;
  TFLQ_ENSURE(packed.size() >= sizeof(size), kDamaged);
  std::memcpy(&size, packed.data(), sizeof(size));
  packed = packed.subspan(sizeof(size));
  TFLQ_ENSURE(size <= kBestRatio * packed.size(), kDamaged);
  if (size > limits.archive_bytes) {
    return OverLimit("the container's tokenizer unpacks to ", size,
                     " bytes; raise " TFLQ_OPTION(limit) " archive-bytes if that is meant");
  }
  std::string json(size, 0);
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  TFLQ_ENSURE(inflater && libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(),
                                                     json.data(), size, nullptr) == 0,
              kDamaged);
  // The vocabulary and the merges, which are nearly all of it, are not kept.
  using Json = nlohmann::json;
  const Json root = Json::parse(
      json,
      [](int depth, Json::parse_event_t event, const Json& value) {
        return depth != 1 || event != Json::parse_event_t::key || value == "added_tokens";
      },
      /*allow_exceptions=*/false);
  TFLQ_ENSURE(root.is_object(), kDamaged);
  if (!root.contains("added_tokens")) return std::nullopt;
  for (const Json& token : root["added_tokens"]) {
    if (token.contains("content") && token["content"] == text && token.contains("id") &&
        token["id"].is_number_unsigned() && token["id"] <= INT32_MAX) {
      return token["id"].get<int32_t>();
    }
  }
  return std::nullopt;
}

}  // namespace tflq
