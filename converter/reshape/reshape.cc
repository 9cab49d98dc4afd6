#include "converter/reshape/reshape.h"

#include "converter/reshape/passes.h"

namespace tflq {
namespace {

constexpr GraphRewrite kReshaping[] = {
    {"lower 3-D convolutions", LowerConv3Ds, "CONV_3D operators computed as 2-D convolutions"},
    {"dequantize bytes", DequantizeByteInputs, "inputs of bytes that got a scale of 1"},
    {"fold dilations", FoldDilations},
    {"sink transposes", SinkTransposes},
    {"sink reshapes", SinkReshapes},
    {"recognize activations", RecognizeActivations,
     "activations that were spelled out and became one operator"},
    {"fit gates", FitGates,
     "activations such as Mish that became a product with a sigmoid, to within 0.01",
     /*changes_rounding=*/true},
    {"lower missing GELUs", LowerMissingGelus,
     "GELU operators approximated to within 0.005, since the target has none",
     /*changes_rounding=*/true},
    {"fold pads", FoldPads},
    {"fold the normalization of bytes", FoldByteNormalization, "", /*changes_rounding=*/true},
    {"fold constant factors and terms", FoldAffine},
    {"fuse activations", FuseActivations},
    {"spell argmax pools", LowerArgmaxPools,
     "MediaPipe's pools with argmax and their unpooling, spelled in builtin operators"},
};

constexpr GraphRewrite kForLiteRt[] = {
    {"spell reshapes", LowerReshapes},
    {"spell sums", LowerSums},
    {"split large windows", SplitLargeWindows},
    {"spell pools", LowerPools},
    {"spell activations", LowerActivations, "activations spelled in operators that XNNPACK takes"},
};

constexpr GraphRewrite kForMicro[] = {
    {"spell GELUs", LowerGelus,
     "GELU operators approximated to within 0.005, since TFLite Micro has none",
     /*changes_rounding=*/true},
};

constexpr GraphRewrite kForIntegerOnly[] = {
    {"lower to tables", LowerToTables, "functions that are looked up in a table of 256 values"},
    {"lower divisions and casts", LowerDivisionsAndCasts,
     "DIV and CAST operators that got an integer form"},
};

constexpr GraphRewrite kForAccelerators[] = {
    {"spell sums", LowerSums},
    {"lower global pools", LowerGlobalPools},
    {"lower L2 norms", LowerL2Norms},
    {"fold the factors of gates", FoldGateFactors},
};

constexpr GraphRewrite kRepairs[] = {
    {"unfuse blockwise activations", UnfuseBlockwiseActivations, "", false, /*required=*/true},
};

}  // namespace

std::span<const GraphRewrite> ReshapingPasses() { return kReshaping; }
std::span<const GraphRewrite> LiteRtPasses() { return kForLiteRt; }
std::span<const GraphRewrite> MicroPasses() { return kForMicro; }
std::span<const GraphRewrite> IntegerOnlyPasses() { return kForIntegerOnly; }
std::span<const GraphRewrite> AcceleratorPasses() { return kForAccelerators; }
std::span<const GraphRewrite> RepairPasses() { return kRepairs; }

}  // namespace tflq
