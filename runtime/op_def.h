#ifndef TFLQ_RUNTIME_OP_DEF_H_
#define TFLQ_RUNTIME_OP_DEF_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/range.h"
#include "runtime/kernel.h"

// One operator, one place: its kernels, and everything that a pass may want to know about it.

namespace tflq {

// The forms in which a runtime has an operator, as bits.
enum Support : uint32_t {
  kNone = 0,
  kFloat = 1 << 0,
  kInt8 = 1 << 1,
  kInt16 = 1 << 2,      // int16 activations, int8 weights
  kDynamic = 1 << 3,    // float activations, int8 weights
  kInt4 = 1 << 4,       // int4 weights beside any of the three above
  kBlockwise = 1 << 5,  // float activations, int4 weights with a scale for each block
  kInt4PerTensorOnly = 1 << 6,
};

enum class ScaleRule {
  kFree,   // each data operand has parameters of its own
  kSame,   // all data inputs and outputs share theirs
  kFixed,  // the output's are constants
};

// How an output value comes from the data inputs. Range selection and equalization work from this.
enum class Flow {
  kOpaque,
  kCopy,         // one input element or zero, chosen without looking at the data
  kExtremum,     // the largest or smallest of some elements, or those in order
  kAverage,      // a sum of elements with constant positive weights
  kRectifier,    // elementwise, and f(a x) = a f(x) for a > 0; input 1, if any, is a slope
  kClamp,        // elementwise, x clamped to `responsive`
  kElementwise,  // any other function of one element
  kSum,
  kDifference,
  kProduct,
  kSoftmax,     // a function of each element's distance from its row's maximum
  kDotProduct,  // see WeightRule
  kCall,        // operands cross into the called subgraphs
  kVariable,    // data goes to or comes from the resource variable that input 0 names
  kShapeOnly,   // reads no values
  kConversion,  // between float and a quantized type
};

// How an operator of Flow::kCall runs its subgraphs.
enum class Control {
  kOnce,
  kBranch,  // input 0 chooses one of them
  kLoop,    // the second runs while the first gives true
};

enum class WeightLayout {
  kNone,
  kConvolution,  // [out, h, w, in / groups]
  kDepthwise,    // [1, h, w, out]
  kDense,        // [out, in]
  kTransposed,   // [out, h, w, in], scattered by the stride
  kMatrix,       // [..., in, out], or [..., out, in] with adj_y
  kTable,        // [rows, ...]
};

// Weights that are not constant count as data.
struct WeightRule {
  WeightLayout layout = WeightLayout::kNone;
  int input = -1;
  // The axis that may have a scale for each index, or -1.
  int axis = -1;
  int bias = -1;
  // The integer kernel does not load without one.
  bool bias_required = false;
};

inline constexpr int kAnyCount = 1 << 30;

// Bit i stands for input i; the top bit also for all later ones.
inline constexpr uint32_t kAllInputs = ~uint32_t{0};
template <typename... Index>
constexpr uint32_t Inputs(Index... index) {
  return (uint32_t{0} | ... | (uint32_t{1} << index));
}

// The scales under which a runtime would abort or refuse, with a margin.
struct ScaleFloors {
  float input = 0;
  float output = 0;
};

// For operators whose other operands follow rules of their own, such as LSTM and SVDF.
struct OperandFacts {
  // Float32 for the dynamic-range form, in which the other fields are empty.
  DType activation = DType::kInt8;
  Affine input;
  Affine output;
  std::vector<Range> probes;
};
struct OperandPlan {
  int input = 0;
  DType type = DType::kInt8;
  Affine params;
};
struct OperandPlans {
  // Constants are quantized with these parameters; state tensors take them on.
  std::vector<OperandPlan> inputs;
  std::vector<Tensor> intermediates;
};

struct Versions {
  int int8 = 1;
  int int16 = 1;
};

struct OpDef {
  OpCode code = OpCode::kCustom;
  std::string custom_name;
  int min_inputs = 1;
  int max_inputs = 1;
  int min_outputs = 1;
  int max_outputs = 1;
  // Inputs under min_inputs that may still be left out with -1.
  uint32_t optional_inputs = 0;
  std::function<absl::StatusOr<Kernel>(PrepareContext&)> prepare;
  // It has state or effects, so it is never folded, and samples run in order.
  bool stateful = false;

  // Why this float node cannot take a form that a runtime's table lists, or "" if it can.
  std::string (*obstacle)(const Subgraph&, const Node&, Support form, Runtime) = nullptr;

  // The inputs that are quantized per tensor where they are float, as every float output is.
  uint32_t data_inputs = Inputs(0);
  WeightRule weights;
  ScaleRule scale_rule = ScaleRule::kFree;
  Affine fixed_int8;
  Affine fixed_int16;
  // The rule where it depends on the form or the runtime.
  ScaleRule (*scale_rule_for)(DType activation, Runtime) = nullptr;
  // The data operands need a zero point of 0 in int8 too.
  bool symmetric = false;
  // From the scales of the data inputs, in order. Bounds that involve weights are the planner's.
  ScaleFloors (*scale_floors)(const Node&, std::span<const float> inputs, DType) = nullptr;
  absl::StatusOr<OperandPlans> (*plan_operands)(const Subgraph&, const Node&,
                                                const OperandFacts&) = nullptr;
  // Sets the options that a node needs once its tensors are quantized.
  void (*adjust_options)(const Subgraph&, Node&) = nullptr;

  Flow flow = Flow::kOpaque;
  // The input that lists the axes to reduce. Without one, an extremum or average that is not
  // elementwise keeps the last axis apart.
  int axes_input = -1;
  // Outside this interval of its input the function is flat, as far as int8 can tell.
  Range responsive = kAllReals;
  Control control = Control::kOnce;
  // Its output is the logarithm of what its flow describes, so small values stay distinct.
  bool logarithmic = false;
  // It picks and orders its results by comparing scores, as non-maximum suppression does. A tiny
  // error can then change the output altogether.
  bool selects = false;
  // The shape of an output depends on the values of the data.
  bool shape_from_values = false;
  // Its integer kernel stops the runtime on a negative value.
  bool needs_nonnegative_input = false;
  // The input that it divides by, or -1.
  int divisor_input = -1;
  // The inputs that the kernel broadcasts against each other, and up to which rank.
  uint32_t broadcast_inputs = 0;
  int broadcast_rank = 0;

  // For a node whose tensors are quantized; `version` goes first where it is set.
  Versions versions;
  int (*version)(const Subgraph&, const Node&) = nullptr;
};

inline bool HasInput(uint32_t mask, size_t input) {
  return (mask >> (input < 31 ? input : 31)) & 1;
}

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OP_DEF_H_
