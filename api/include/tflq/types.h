#ifndef TFLQ_API_TYPES_H_
#define TFLQ_API_TYPES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#ifndef _WIN32
#define TFLQ_EXPORT __attribute__((visibility("default")))
#elif defined(TFLQ_BUILDING_LIBRARY)
#define TFLQ_EXPORT __declspec(dllexport)
#else
#define TFLQ_EXPORT
#endif

namespace tflq::api {
inline namespace v1 {

// The numbers are those of the C interface.
enum class Code {
  kOk = 0,
  kUsage = 1,        // options that are missing, unknown or in conflict
  kBadInput = 2,     // a malformed model or sample, or a file that cannot be read or written
  kUnsupported = 3,  // valid input that tflq or the target cannot handle
  kOverLimit = 4,    // past one of Options::limits, or out of memory or disk space
  kCancelled = 5,    // Options::progress returned false
  kInternal = 6,     // a callback threw, or tflq has a fault
};

struct [[nodiscard]] Status {
  Code code = Code::kOk;
  std::string message;

  bool ok() const { return code == Code::kOk; }
};

// A value, or the reason why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}            // NOLINT(google-explicit-constructor)
  Result(Status failure) : status_(std::move(failure)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }
  // These need ok().
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

// The immutable content of a file, cheap to copy.
struct Blob {
  std::span<const uint8_t> bytes;
  // How messages and reports call it.
  std::string name = {};
  // Keeps `bytes` alive. Where it is null, the caller does, until the call returns.
  std::shared_ptr<const void> owner = {};
};

// Element types, numbered as in the TensorFlow Lite file format.
enum class Type {
  kFloat32 = 0,
  kInt32 = 2,
  kUint8 = 3,
  kInt64 = 4,
  kBool = 6,
  kInt16 = 7,
  kInt8 = 9,
  kFloat64 = 10,
};

// Values in row-major order and the machine's byte order.
struct Tensor {
  std::string name = {};
  Type type = Type::kFloat32;
  std::vector<int32_t> shape = {};
  std::vector<uint8_t> bytes = {};

  // T must be the element type.
  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

inline Tensor FloatTensor(std::vector<int32_t> shape, std::span<const float> values) {
  const auto* first = reinterpret_cast<const uint8_t*>(values.data());
  return {{}, Type::kFloat32, std::move(shape), {first, first + values.size_bytes()}};
}

// One tensor for each input of the model: all with the inputs' names, or all without names and in
// the inputs' order. A leading batch axis of 1 may be left out. Numbers are converted to the
// input's type, and are otherwise fed as they are.
using Sample = std::vector<Tensor>;

// Samples that the caller supplies. Each may be read several times, and must be the same each time.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // Called from any thread, but from one at a time unless concurrent() is true.
  virtual Result<Sample> Read(int64_t index) const = 0;
  virtual bool concurrent() const { return false; }
};

}  // namespace v1
}  // namespace tflq::api

#endif  // TFLQ_API_TYPES_H_
