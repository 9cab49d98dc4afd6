#include "schema/payloads.h"

#include <cstring>
#include <utility>

namespace tflq {
namespace {

// Smaller payloads are gathered, which saves a system call for each.
constexpr size_t kLargePayload = 4096;

}  // namespace

uint32_t PayloadSet::Add(const Bytes& bytes) {
  if (bytes.empty()) return 0;
  const auto [place, unseen] = by_address_.try_emplace({bytes.data(), bytes.size()});
  if (!unseen) return place->second;
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const auto [entry, added] = by_content_.try_emplace(content, static_cast<uint32_t>(all_.size()));
  if (added) all_.push_back(bytes);
  return place->second = entry->second;
}

uint64_t PayloadArea::Append(const Bytes& payload) {
  const auto length = static_cast<uint32_t>(payload.size());
  const uint64_t position = (end_ + sizeof(length) + kAlignment - 1) / kAlignment * kAlignment;
  Pad(position - end_);
  std::memcpy(&pending_[pending_.size() - sizeof(length)], &length, sizeof(length));
  if (payload.size() < kLargePayload) {
    pending_.insert(pending_.end(), payload.span().begin(), payload.span().end());
  } else {
    Flush();
    pieces_.push_back(payload);
  }
  end_ += payload.size();
  return position;
}

std::vector<Bytes> PayloadArea::Finish() {
  // Vector kernels read a little past a constant, which must not leave the mapped file.
  Pad(kAlignment);
  Flush();
  return std::move(pieces_);
}

void PayloadArea::Pad(uint64_t count) {
  pending_.resize(pending_.size() + count);
  end_ += count;
}

void PayloadArea::Flush() { pieces_.push_back(Bytes::Of(std::exchange(pending_, {}))); }

}  // namespace tflq
