#include "converter/reshape/reshape.h"
#include "converter/targets/target.h"

// The targets that reach an accelerator from a file that LiteRT's CPU kernels can run too. So they
// have LiteRT's forms and faults, less what their accelerators lack.

namespace tflq {
namespace {

constexpr const Accelerator* kGpuAlone[] = {&kLiteRtGpu};
constexpr const Accelerator* kHexagonAlone[] = {&kHexagon};
constexpr const Accelerator* kAllNpus[] = {&kHexagon, &kRockchip, &kEthosU};

constexpr RefusedMode kRefusedOnGpu[] = {
    {Mode::kWeightOnly, "LiteRT's GPU computes weight-only dense layers wrongly", "dynamic"},
    {Mode::kInt16x8, "LiteRT's GPU has no int16 layers", "dynamic"}};
constexpr RefusedMode kRefusedOnHexagon[] = {
    {Mode::kWeightOnly, "Qualcomm's compiler fails on weight-only layers", "int8 or float16"},
    {Mode::kDynamic, "a Hexagon NPU has no dynamic-range layers", "int8 or float16"}};
constexpr RefusedMode kRefusedOnNpus[] = {
    {Mode::kWeightOnly, "an NPU needs integer activations", "int8"},
    {Mode::kDynamic, "an NPU needs integer activations", "int8"},
    {Mode::kFloat16, "not every NPU computes in float", "int8"}};

// Only the reference kernel aborts on a flat softmax, and its cure would leave the accelerator.
KernelFaults FaultsBesideAccelerators() {
  static const std::vector<KernelFault> faults = [] {
    std::vector<KernelFault> rows(LiteRtFaults().begin(), LiteRtFaults().end());
    std::erase_if(rows, [](const KernelFault& row) {
      return row.Concerns({.code = OpCode::kSoftmax}) && row.codes.size() == 1;
    });
    return rows;
  }();
  return faults;
}

}  // namespace

const TargetDescription kGpuTarget = {.name = "gpu",
                                      .static_shapes = true,
                                      .rewrites = AcceleratorPasses,
                                      .accelerators = kGpuAlone,
                                      .refused_modes = kRefusedOnGpu,
                                      .report = ReportGpu,
                                      .faults = FaultsBesideAccelerators,
                                      .accelerator_faults = GpuFaults,
                                      .lowerings = GpuLowerings,
                                      .has_dynamic_range = true,
                                      .wider_mode = TFLQ_OPTION(mode) " dynamic",
                                      .has_releases = true};

// It widens to float, which the NPU computes in float16 in about as many steps as int16.
const TargetDescription kQualcommTarget = {.name = "qualcomm",
                                           .static_shapes = true,
                                           .lowers_all = true,
                                           .rewrites = AcceleratorPasses,
                                           .accelerators = kHexagonAlone,
                                           .refused_modes = kRefusedOnHexagon,
                                           .faults = FaultsBesideAccelerators,
                                           .lowerings = HexagonLowerings,
                                           .wider_mode = TFLQ_OPTION(mode) " int16x8",
                                           .integer_caches = true};

const TargetDescription kNpuTarget = {
    .name = "npu",
    .static_shapes = true,
    .lowers_all = true,
    .avoids_float = true,
    .rewrites = AcceleratorPasses,
    .accelerators = kAllNpus,
    .refused_modes = kRefusedOnNpus,
    .faults = FaultsBesideAccelerators,
    .lowerings = NpuLowerings,
    // Rockchip's toolkit loads no int16, and an Ethos-U has no float.
    .widens = false,
    .wider_mode = TFLQ_OPTION(target) " qualcomm, or " TFLQ_OPTION(mode) " int16x8",
    .integer_caches = true};

}  // namespace tflq
