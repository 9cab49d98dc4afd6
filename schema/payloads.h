#ifndef TFLQ_SCHEMA_PAYLOADS_H_
#define TFLQ_SCHEMA_PAYLOADS_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"

namespace tflq {

// The distinct byte strings of a model, numbered in order of appearance. Number 0 is the empty one.
class PayloadSet {
 public:
  uint32_t Add(const Bytes& bytes);
  const std::vector<Bytes>& all() const { return all_; }

 private:
  std::vector<Bytes> all_{Bytes()};
  // Saves hashing bytes again that many tensors share.
  std::map<std::pair<const uint8_t*, size_t>, uint32_t> by_address_;
  std::unordered_map<std::string_view, uint32_t> by_content_;
};

// What follows the tables in a file: payloads at multiples of 16, each after its 32-bit length, so
// that a FlatBuffer can point to it as a vector.
class PayloadArea {
 public:
  static constexpr uint64_t kAlignment = 16;

  explicit PayloadArea(uint64_t start) : end_(start) {}

  // Returns the position of the payload's first byte.
  uint64_t Append(const Bytes& payload);
  // Ends the area. Large payloads are pieces of their own, which share their memory.
  std::vector<Bytes> Finish();
  uint64_t end() const { return end_; }

 private:
  void Pad(uint64_t count);
  void Flush();

  uint64_t end_;
  std::vector<uint8_t> pending_;
  std::vector<Bytes> pieces_;
};

}  // namespace tflq

#endif  // TFLQ_SCHEMA_PAYLOADS_H_
