#include "converter/targets/kernel_support.h"

#include "graph/query.h"

namespace tflq {

uint32_t FormOf(const Choice& choice) {
  const uint32_t int4 = choice.weight_bits == 4 ? kInt4 : kNone;
  if (choice.precision == Precision::kInt8) return kInt8 | int4;
  if (choice.precision == Precision::kInt16) return kInt16 | int4;
  if (choice.precision != Precision::kDynamic) return kFloat;
  return kDynamic | int4 | (choice.block_size > 0 ? kBlockwise : kNone);
}

std::string RuntimeObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                            const OpDef& def, const Choice& choice) {
  const bool micro = runtime == Runtime::kMicro;
  const std::string lacks = Cat(micro ? "TFLite Micro" : "LiteRT", " has no ");
  const uint32_t has = micro ? def.micro : def.litert;
  const uint32_t form = FormOf(choice);
  const uint32_t missing = form & ~has;
  if (has == kNone) return Cat(lacks, OpName(node));
  if ((missing & ~(kInt4 | kBlockwise)) != 0) {
    return Cat(lacks, form == kFloat ? "float" : PrecisionName(choice.precision), " ",
               OpName(node));
  }
  if (missing != 0 || (choice.block_size > 0 && choice.precision != Precision::kDynamic)) {
    return Cat(lacks, OpName(node), " with ", (missing & kInt4) != 0 ? "int4" : "blockwise",
               " weights in this mode");
  }
  if ((form & kInt4) != 0 && (has & kInt4PerTensorOnly) != 0 && choice.per_channel) {
    return Cat(lacks, OpName(node),
               " with int4 weights per channel; add " TFLQ_OPTION(per_tensor) "=", OpName(node));
  }
  if (micro && choice.precision == Precision::kFloat16) return Cat(lacks, "float16");
  if (micro && choice.precision == Precision::kWeightOnly &&
      (choice.per_channel || choice.weight_bits != 8)) {
    return "TFLite Micro dequantizes only int8 weights with one scale; add " TFLQ_OPTION(
        per_tensor);
  }
  // Computed weights or biases stand in the way of quantizing only.
  if (choice.precision == Precision::kFloat && def.weights.input >= 0) return "";
  return def.obstacle == nullptr ? ""
                                 : def.obstacle(graph, node, static_cast<Support>(form), runtime);
}

}  // namespace tflq
