#ifndef TFLQ_GRAPH_QUANT_PARAMS_H_
#define TFLQ_GRAPH_QUANT_PARAMS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace tflq {

// One scale and zero point: real = scale * (stored - zero_point).
struct Affine {
  float scale = 0;
  int32_t zero_point = 0;

  friend bool operator==(const Affine&, const Affine&) = default;
};

// Scales that live in other tensors of the subgraph, one for each block of values.
struct BlockScales {
  int32_t scales = -1;
  int32_t zero_points = -1;
  int32_t block_size = 0;
  // Set for the file format's multi-axis form, absent for its blockwise one.
  std::optional<std::vector<int32_t>> axes;
};

struct QuantParams {
  // One entry, or one for each index of `axis`. Empty: not affine.
  std::vector<float> scale;
  std::vector<int64_t> zero_point;
  int32_t axis = 0;
  std::optional<BlockScales> blocks;
  // Carried from file to file; no kernel reads them.
  std::vector<float> min;
  std::vector<float> max;
  std::optional<Bytes> custom;

  static QuantParams Of(Affine affine) { return {{affine.scale}, {affine.zero_point}}; }

  bool quantized() const { return !scale.empty() || blocks.has_value(); }
  bool per_channel() const { return scale.size() > 1; }
  // The first entry, or zeros.
  Affine affine() const {
    return {scale.empty() ? 0 : scale[0],
            zero_point.empty() ? 0 : static_cast<int32_t>(zero_point[0])};
  }
};

}  // namespace tflq

#endif  // TFLQ_GRAPH_QUANT_PARAMS_H_
