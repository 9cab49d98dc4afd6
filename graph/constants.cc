#include "graph/constants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "graph/sparsity.h"

namespace tflq {
namespace {

bool IsSubByte(DType type) { return TypeBits(type) == 2 || TypeBits(type) == 4; }

template <typename T>
std::vector<float> Widen(std::span<const T> values) {
  return {values.begin(), values.end()};
}

// The numbers as they are stored, before any scale.
absl::StatusOr<std::vector<float>> StoredValues(const Tensor& tensor) {
  TFLQ_ASSIGN_OR_RETURN(const Bytes data, Densify(tensor));
  TFLQ_ENSURE(data.size() == ByteSize(tensor.type, tensor.size()), "tensor '", tensor.name,
              "' is not a constant");
  if (IsSubByte(tensor.type)) {
    return Widen<int8_t>(UnpackSubByte(tensor.type, data.span(), tensor.size()));
  }
  switch (tensor.type) {
    case DType::kFloat32:
      return Widen(data.As<float>());
    case DType::kInt8:
      return Widen(data.As<int8_t>());
    case DType::kUint8:
      return Widen(data.As<uint8_t>());
    case DType::kInt16:
      return Widen(data.As<int16_t>());
    case DType::kUint16:
      return Widen(data.As<uint16_t>());
    case DType::kInt32:
      return Widen(data.As<int32_t>());
    case DType::kInt64:
      return Widen(data.As<int64_t>());
    case DType::kFloat16:
    case DType::kBfloat16:
      break;
    default:
      return Unsupported("tensor '", tensor.name, "' holds ", TypeName(tensor.type),
                         ", which cannot be widened to float32");
  }
  const std::span<const uint16_t> bits = data.As<uint16_t>();
  std::vector<float> values(bits.size());
  for (size_t i = 0; i < bits.size(); ++i) {
    values[i] = tensor.type == DType::kFloat16 ? HalfToFloat(bits[i])
                                               : std::bit_cast<float>(uint32_t{bits[i]} << 16);
  }
  return values;
}

// Runs of `length` values take the scales in turn, starting over when those run out.
void ApplyScales(std::span<float> values, size_t length, std::span<const float> scales,
                 std::span<const float> zero_points) {
  size_t next = 0;
  for (size_t start = 0; start < values.size(); start += length) {
    const float scale = scales[next];
    const float zero_point = zero_points[next];
    for (float& value : values.subspan(start, length)) value = scale * (value - zero_point);
    if (++next == scales.size()) next = 0;
  }
}

absl::Status ApplyBlocks(const Subgraph& graph, const Tensor& tensor, std::span<float> values) {
  const BlockScales& blocks = *tensor.quant.blocks;
  if (blocks.axes) {
    return Unsupported("tensor '", tensor.name, "' has scales along several axes, ",
                       "which tflq cannot widen; start from the float model");
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<float> scales,
                        StoredValues(graph.tensors[blocks.scales]));
  std::vector<float> zero_points(scales.size());
  if (blocks.zero_points != kNoTensor) {
    TFLQ_ASSIGN_OR_RETURN(zero_points, StoredValues(graph.tensors[blocks.zero_points]));
  }
  TFLQ_ENSURE(blocks.block_size > 0 && scales.size() * blocks.block_size == values.size() &&
                  zero_points.size() == scales.size(),
              "tensor '", tensor.name, "' does not have one scale for each block");
  ApplyScales(values, blocks.block_size, scales, zero_points);
  return absl::OkStatus();
}

}  // namespace

float HalfToFloat(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000u) << 16;
  const uint32_t rest = bits & 0x7fffu;
  uint32_t magnitude = (rest << 13) + ((127u - 15) << 23);
  if (rest >= 0x7c00) magnitude = (rest << 13) | 0x7f800000;
  if (rest < 0x400) magnitude = std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24f);
  return std::bit_cast<float>(sign | magnitude);
}

uint16_t FloatToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t rest = bits & 0x7fffffff;
  const auto magnitude = std::bit_cast<float>(rest);
  uint32_t half = 0x7e00;
  if (magnitude >= 65520) {
    half = 0x7c00;
  } else if (magnitude >= 0x1p-14f) {
    half = (rest - ((127u - 15) << 23) + 0xfff + ((rest >> 13) & 1)) >> 13;
  } else if (magnitude >= 0) {
    // Floats near one half are 2^-24 apart, as subnormal halves are, so the sum does the rounding.
    half = std::bit_cast<uint32_t>(magnitude + 0.5f) - std::bit_cast<uint32_t>(0.5f);
  }
  return static_cast<uint16_t>(sign | half);
}

std::vector<int8_t> UnpackSubByte(DType type, std::span<const uint8_t> packed, int64_t count) {
  const int bits = TypeBits(type), per_byte = 8 / bits;
  const int sign = type == DType::kUint4 ? 0 : 1 << (bits - 1);
  const auto unpack = [&](int byte, int8_t* to) {
    for (int i = 0; i < per_byte; ++i)
      to[i] = static_cast<int8_t>((((byte >> (i * bits)) & ((1 << bits) - 1)) ^ sign) - sign);
  };
  const int64_t bytes = std::min(ByteSize(type, count), std::ssize(packed));
  // A table of all bytes pays only for more bytes than it has.
  std::array<std::array<int8_t, 4>, 256> table = {};
  const bool tabulated = bytes > std::ssize(table);
  for (int byte = 0; tabulated && byte < 256; ++byte) unpack(byte, table[byte].data());
  std::vector<int8_t> values(count + 4);
  int8_t* next = values.data();
  for (const uint8_t byte : packed.first(bytes)) {
    if (tabulated) {
      std::memcpy(next, &table[byte], 4);
    } else {
      unpack(byte, next);
    }
    next += per_byte;
  }
  values.resize(count);
  return values;
}

std::vector<uint8_t> PackSubByte(DType type, std::span<const int8_t> values) {
  const int bits = TypeBits(type);
  std::vector<uint8_t> packed(ByteSize(type, static_cast<int64_t>(values.size())));
  const int8_t* next = values.data();
  const size_t pairs = bits == 4 ? values.size() / 2 : 0;
  for (uint8_t& byte : std::span(packed).first(pairs)) {
    byte = static_cast<uint8_t>((next[0] & 15) | (next[1] & 15) << 4);
    next += 2;
  }
  for (uint8_t& byte : std::span(packed).subspan(pairs)) {
    int fields = 0;
    for (int shift = 0; shift < 8 && next != values.data() + values.size(); shift += bits)
      fields |= (*next++ & ((1 << bits) - 1)) << shift;
    byte = static_cast<uint8_t>(fields);
  }
  return packed;
}

absl::StatusOr<Bytes> Densify(const Tensor& tensor) {
  if (!tensor.sparsity) return tensor.data;
  const int64_t width = TypeBits(tensor.type) / 8;
  if (width == 0) {
    return Unsupported("tensor '", tensor.name, "' is sparse ", TypeName(tensor.type),
                       ", which tflq cannot expand");
  }
  const absl::StatusOr<int64_t> count = CountStoredValues(*tensor.sparsity, tensor.shape);
  if (!count.ok()) return Annotate(count.status(), Cat("tensor '", tensor.name, "'"));
  TFLQ_ENSURE(*count * width == tensor.data.size(), "tensor '", tensor.name,
              "' does not hold the values that its sparse layout lists");
  std::vector<uint8_t> dense(tensor.size() * width);
  ForEachStoredValue(*tensor.sparsity, tensor.shape, [&](int64_t from, int64_t to) {
    std::memcpy(&dense[to * width], tensor.data.data() + from * width, width);
  });
  return Bytes::Of(std::move(dense));
}

absl::StatusOr<std::vector<float>> RealValues(const Subgraph& graph, const Tensor& tensor) {
  const QuantParams& quant = tensor.quant;
  if (quant.custom) {
    return Unsupported("tensor '", tensor.name,
                       "' has custom quantization, which tflq cannot read");
  }
  TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, StoredValues(tensor));
  // The runtime ignores a scale on a float tensor.
  if (values.empty() || BoundsOf(tensor.type).hi == 0) return values;
  if (quant.blocks) {
    TFLQ_RETURN_IF_ERROR(ApplyBlocks(graph, tensor, values));
  } else if (!quant.scale.empty()) {
    const size_t length = quant.per_channel()
                              ? NumElements(std::span(tensor.shape).subspan(quant.axis + 1))
                              : values.size();
    ApplyScales(values, length, quant.scale, Widen<int64_t>(quant.zero_point));
  }
  return values;
}

}  // namespace tflq
