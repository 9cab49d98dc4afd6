#ifndef TFLQ_BASE_BYTES_H_
#define TFLQ_BASE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace tflq {

// Immutable bytes that are cheap to copy: a view, and a share in whatever owns the memory.
class Bytes {
 public:
  Bytes() = default;
  // With a null owner, the caller keeps the memory alive.
  Bytes(std::shared_ptr<const void> owner, std::span<const uint8_t> view)
      : owner_(std::move(owner)), view_(view) {}

  template <typename T>
  static Bytes Of(std::vector<T> values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    const std::span view(reinterpret_cast<const uint8_t*>(owner->data()),
                         owner->size() * sizeof(T));
    return Bytes(std::move(owner), view);
  }

  const uint8_t* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  std::span<const uint8_t> span() const { return view_; }
  Bytes Slice(size_t offset, size_t length) const {
    return {owner_, view_.subspan(offset, length)};
  }

  // The bytes must be aligned for T, as those of every tensor are.
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data()), size() / sizeof(T)};
  }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const uint8_t> view_;
};

}  // namespace tflq

#endif  // TFLQ_BASE_BYTES_H_
