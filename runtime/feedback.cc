#include "runtime/feedback.h"

#include <algorithm>

#include "runtime/session.h"

namespace tflq {

Feedback::Feedback(std::span<const FedBackState> states) {
  for (const FedBackState& state : states) links_.push_back({state});
}

const Array* Feedback::ValueFor(std::string_view name, const Tensor& input) {
  for (Link& link : links_) {
    if (link.names.input != name || !link.kept) continue;
    link.fed = *link.kept;
    if (NumElements(link.fed.shape) == input.size()) link.fed.shape = input.shape;
    return &link.fed;
  }
  return nullptr;
}

void Feedback::Keep(std::string_view name, const TensorView& output) {
  for (Link& link : links_) {
    if (link.names.output != name) continue;
    link.kept = ToArray(output);
    if (output.type == DType::kFloat32 || TypeBits(output.type) > 16 || output.affine().scale <= 0)
      continue;
    std::vector<float> real;
    ToReal(output, real);
    link.kept->Reset(DType::kFloat32, output.shape);
    std::ranges::copy(real, link.kept->As<float>().begin());
  }
}

void Feedback::Reset() {
  for (Link& link : links_) link.kept.reset();
}

}  // namespace tflq
