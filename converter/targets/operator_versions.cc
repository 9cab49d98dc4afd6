#include "converter/targets/release.h"

namespace tflq {
namespace {

using enum Release;

// From this version of an operator on, it needs this release. Versions that tflite-2.7 has are not
// listed.
struct VersionRow {
  std::string_view type;
  int version;
  Release release;
};

// The output of benchmarks/operator_versions.py.
constexpr VersionRow kVersionRows[] = {{"ABS", 5, kTflite2_12},
                                       {"ADD", 5, kTflite2_13},
                                       {"ADD", 6, kLiteRt2_3},
                                       {"ARG_MAX", 3, kTflite2_9},
                                       {"ARG_MIN", 3, kTflite2_9},
                                       {"ATAN2", 1, kTflite2_10},
                                       {"BATCH_TO_SPACE_ND", 4, kTflite2_13},
                                       {"BITCAST", 1, kTflite2_13},
                                       {"BITWISE_XOR", 1, kTflite2_13},
                                       {"BROADCAST_TO", 4, kLiteRt2_3},
                                       {"BUCKETIZE", 1, kTflite2_8},
                                       {"CAST", 3, kTflite2_8},
                                       {"CAST", 4, kTflite2_9},
                                       {"CAST", 5, kTflite2_13},
                                       {"CAST", 6, kLiteRt1_0},
                                       {"CAST", 7, kLiteRt1_2},
                                       {"CAST", 8, kLiteRt2_1_3},
                                       {"CAST", 9, kLiteRt2_3},
                                       {"CONCATENATION", 4, kTflite2_14},
                                       {"CONCATENATION", 5, kLiteRt2_1_3},
                                       {"CONCATENATION", 6, kLiteRt2_3},
                                       {"CONV_2D", 6, kTflite2_9},
                                       {"CONV_2D", 7, kTflite2_12},
                                       {"CONV_2D", 8, kLiteRt1_0},
                                       {"COS", 2, kLiteRt2_3},
                                       {"DEPTHWISE_CONV_2D", 7, kTflite2_13},
                                       {"DEQUANTIZE", 6, kLiteRt1_0},
                                       {"DEQUANTIZE", 7, kLiteRt2_1_3},
                                       {"DEQUANTIZE", 9, kLiteRt2_3},
                                       {"DILATE", 1, kLiteRt1_0},
                                       {"DYNAMIC_UPDATE_SLICE", 1, kTflite2_9},
                                       {"DYNAMIC_UPDATE_SLICE", 2, kLiteRt1_0},
                                       {"DYNAMIC_UPDATE_SLICE", 3, kLiteRt1_2},
                                       {"DYNAMIC_UPDATE_SLICE", 4, kLiteRt1_4},
                                       {"DYNAMIC_UPDATE_SLICE", 5, kLiteRt2_1_3},
                                       {"DYNAMIC_UPDATE_SLICE", 6, kLiteRt2_3},
                                       {"EMBEDDING_LOOKUP", 4, kLiteRt1_0},
                                       {"EMBEDDING_LOOKUP", 5, kLiteRt2_1_3},
                                       {"EQUAL", 4, kTflite2_13},
                                       {"EQUAL", 5, kLiteRt2_1_3},
                                       {"EXP", 2, kTflite2_13},
                                       {"FILL", 4, kTflite2_12},
                                       {"FILL", 5, kLiteRt2_3},
                                       {"FLOOR_DIV", 3, kTflite2_13},
                                       {"FLOOR_MOD", 2, kTflite2_13},
                                       {"FULLY_CONNECTED", 10, kTflite2_13},
                                       {"FULLY_CONNECTED", 11, kLiteRt1_0},
                                       {"FULLY_CONNECTED", 14, kLiteRt2_1_3},
                                       {"GATHER", 6, kTflite2_13},
                                       {"GATHER", 7, kLiteRt1_0},
                                       {"GATHER", 8, kLiteRt2_3},
                                       {"GATHER_ND", 4, kTflite2_13},
                                       {"GATHER_ND", 5, kLiteRt1_0},
                                       {"GATHER_ND", 6, kLiteRt2_3},
                                       {"GELU", 1, kTflite2_8},
                                       {"GELU", 2, kTflite2_9},
                                       {"GELU", 3, kLiteRt2_3},
                                       {"GREATER_EQUAL", 3, kTflite2_13},
                                       {"LESS", 3, kTflite2_13},
                                       {"LOG", 2, kLiteRt1_0},
                                       {"MIRROR_PAD", 3, kTflite2_13},
                                       {"MUL", 6, kTflite2_11},
                                       {"MUL", 7, kTflite2_13},
                                       {"MUL", 8, kLiteRt2_3},
                                       {"MULTINOMIAL", 1, kTflite2_8},
                                       {"NOT_EQUAL", 4, kLiteRt2_1_3},
                                       {"PACK", 4, kTflite2_14},
                                       {"PACK", 5, kLiteRt2_3},
                                       {"PAD", 5, kLiteRt2_0},
                                       {"PAD", 6, kLiteRt2_3},
                                       {"PADV2", 5, kLiteRt2_0},
                                       {"PADV2", 6, kLiteRt2_3},
                                       {"QUANTIZE", 4, kLiteRt2_1_3},
                                       {"RANDOM_UNIFORM", 1, kTflite2_8},
                                       {"RANGE", 2, kTflite2_14},
                                       {"REDUCE_WINDOW", 1, kLiteRt1_0},
                                       {"RELU_0_TO_1", 1, kTflite2_10},
                                       {"REVERSE_V2", 4, kLiteRt2_3},
                                       {"RIGHT_SHIFT", 1, kTflite2_13},
                                       {"RSQRT", 3, kLiteRt1_0},
                                       {"SELECT", 3, kTflite2_12},
                                       {"SELECT", 4, kTflite2_14},
                                       {"SELECT_V2", 2, kTflite2_14},
                                       {"SIGN", 1, kTflite2_11},
                                       {"SIGN", 2, kTflite2_12},
                                       {"SIN", 2, kLiteRt2_3},
                                       {"SLICE", 6, kTflite2_14},
                                       {"SLICE", 7, kLiteRt2_1_3},
                                       {"SLICE", 8, kLiteRt2_3},
                                       {"SOFTMAX", 4, kLiteRt2_3},
                                       {"SPACE_TO_BATCH_ND", 4, kTflite2_13},
                                       {"SPLIT", 5, kLiteRt2_3},
                                       {"SPLIT_V", 3, kLiteRt2_3},
                                       {"SQRT", 2, kLiteRt2_0},
                                       {"STABLEHLO_ADD", 1, kLiteRt1_0},
                                       {"STABLEHLO_AND", 1, kLiteRt1_2},
                                       {"STABLEHLO_CASE", 1, kLiteRt1_2},
                                       {"STABLEHLO_COMPOSITE", 1, kLiteRt1_0},
                                       {"STABLEHLO_GATHER", 1, kLiteRt1_0},
                                       {"STABLEHLO_MAXIMUM", 1, kLiteRt1_0},
                                       {"STABLEHLO_MINIMUM", 1, kLiteRt1_0},
                                       {"STABLEHLO_MULTIPLY", 1, kLiteRt1_0},
                                       {"STABLEHLO_PAD", 1, kLiteRt1_0},
                                       {"STABLEHLO_REDUCE_WINDOW", 1, kLiteRt1_0},
                                       {"STABLEHLO_RNG_BIT_GENERATOR", 1, kLiteRt1_0},
                                       {"STABLEHLO_SCATTER", 1, kLiteRt1_0},
                                       {"STABLEHLO_SHIFT_LEFT", 1, kLiteRt1_2},
                                       {"STRIDED_SLICE", 7, kTflite2_14},
                                       {"TILE", 3, kTflite2_8},
                                       {"TOPK_V2", 3, kTflite2_13},
                                       {"TRANSPOSE", 6, kTflite2_12},
                                       {"TRANSPOSE", 7, kLiteRt1_2},
                                       {"TRANSPOSE", 8, kLiteRt2_3},
                                       {"TRANSPOSE_CONV", 4, kTflite2_12},
                                       {"TRANSPOSE_CONV", 5, kLiteRt1_0},
                                       {"UNIDIRECTIONAL_SEQUENCE_LSTM", 4, kTflite2_12},
                                       {"UNPACK", 5, kLiteRt2_1_3},
                                       {"UNPACK", 6, kLiteRt2_3},
                                       {"UNSORTED_SEGMENT_MAX", 1, kTflite2_10},
                                       {"UNSORTED_SEGMENT_MIN", 1, kTflite2_11},
                                       {"UNSORTED_SEGMENT_PROD", 1, kTflite2_10},
                                       {"UNSORTED_SEGMENT_SUM", 1, kTflite2_10},
                                       {"WHERE", 2, kTflite2_8}};

}  // namespace

Release FirstWithVersion(OpCode code, int version) {
  const std::string type = OpCodeName(code);
  Release first = kTflite2_7;
  for (const VersionRow& row : kVersionRows) {
    if (row.type == type && row.version <= version) first = row.release;
  }
  return first;
}

}  // namespace tflq
