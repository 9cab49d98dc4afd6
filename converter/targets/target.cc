#include "converter/targets/target.h"

namespace tflq {
namespace {

// In the order of the enumeration.
constexpr const TargetDescription* kTargets[] = {&kLiteRtTarget, &kMicroTarget, &kEthosUTarget};

}  // namespace

const TargetDescription& DescriptionOf(Target target) {
  return *kTargets[static_cast<int>(target)];
}

std::span<const TargetDescription* const> AllTargets() { return kTargets; }

CostTable CostsOf(const ConverterOptions& options) {
  const TargetDescription& target = DescriptionOf(options.target);
  if (!options.dot_products && target.costs_without_dot_products != nullptr)
    return target.costs_without_dot_products();
  return target.costs == nullptr ? CostTable() : target.costs();
}

TargetReport DescribeTarget(Target target, const Model& original, const Model& quantized,
                            const RuntimeOptions& options) {
  return DescriptionOf(target).report(original, quantized, options);
}

}  // namespace tflq
