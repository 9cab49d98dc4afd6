#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_LAYER_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_LAYER_H_

#include <functional>
#include <memory>
#include <mutex>

#include "kernels/convolution.h"
#include "runtime/kernel.h"

// What all operators with weights share: telling the form from the operands' types, and running it.

namespace tflq {

// Which of a node's inputs a layer reads. The bias may be left out of the node.
struct LayerInputs {
  int data = 0;
  int weights = 1;
  int bias = 2;
};

// How the dynamic-range form rounds its float input to int8: so many values share each scale.
struct DynamicRounding {
  int64_t values = 0;
  bool asymmetric = false;
};

struct LayerRules {
  LayerInputs inputs;
  ConvolutionShape shape;
  // The axis of the weights that may have a scale for each index, or -1.
  int channel_axis = 0;
  DynamicRounding dynamic;

  // The runtime rounds the product of the input and weight scales to float32.
  bool rounds_scale_product = false;
  // See Rescaling::kExact.
  bool rescales_exactly = false;
  // Otherwise only uint8 weights may have one.
  bool weights_have_zero_point = false;
  bool weights_may_be_int16 = false;
  // The shape is a DenseShape of the whole input, so that rows of padding can be left out.
  bool may_skip_rows = false;

  // Turns the layer into the convolution that is really run, and returns its weights.
  std::function<Bytes(ConvolutionSpec&, const Bytes& weights)> rewrite;
};

class PreparedLayer {
 public:
  // A convolution that knows the layer's bias. It has not been given the weights yet.
  struct Instance {
    std::unique_ptr<Convolution> convolution;
    Bytes weights;
  };

  // `options` holds the fused activation. The output must have elements.
  static absl::StatusOr<std::shared_ptr<const PreparedLayer>> Prepare(const PrepareContext& context,
                                                                      const Attributes& options,
                                                                      LayerRules rules);

  // Scratch buffers 0 and 1 are the layer's; operators may use the others.
  void Run(const RunContext& context, const void* input, void* output) const;

  // The steps of Run, for an operator that has several sets of weights.
  Instance Instantiate(const RunContext& context) const;
  void Apply(const RunContext& context, const Convolution& convolution, const void* input,
             void* output) const;
  int weight_bytes() const { return ElementBytes(spec_.weights.type); }

 private:
  absl::Status CheckFloatForm(const PrepareContext& context);
  absl::Status CheckIntegerForm(const PrepareContext& context);
  absl::Status CheckBias(const PrepareContext& context) const;
  Bytes LoadWeights(const TensorView& weights) const;
  Instance InstantiateWithWeights(const RunContext& context) const;

  LayerRules rules_;
  // All but the bias, which may change from run to run.
  ConvolutionSpec spec_;
  bool is_dynamic_ = false;
  bool is_constant_ = false;
  // Weights that were stored in a rare form, such as a sparse one.
  Bytes expanded_;
  // Float16, for blockwise weights.
  Bytes block_scales_;
  // Packed at the first run, since many layers are prepared only for their shapes.
  mutable std::once_flag packed_;
  mutable Instance shared_;
};

// Sets the output's shape, and returns a kernel that runs the layer from its data to its output.
absl::StatusOr<Kernel> PrepareLayer(PrepareContext& context, const Shape& output, LayerRules rules);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_LAYER_H_
