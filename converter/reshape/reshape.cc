#include "converter/reshape/reshape.h"

#include "converter/reshape/passes.h"

namespace tflq {
namespace {

constexpr GraphRewrite kReshaping[] = {
    {"fold dilations", FoldDilations},
    {"sink transposes", SinkTransposes},
    {"sink reshapes", SinkReshapes},
    {"fold pads", FoldPads},
    {"fold constant factors and terms", FoldAffine},
    {"fuse activations", FuseActivations},
    {"spell argmax pools", SpellArgmaxPools,
     "MediaPipe's pools with argmax and their unpooling, spelled in builtin operators"},
};

constexpr GraphRewrite kForLiteRt[] = {
    {"spell reshapes", SpellReshapes},
    {"spell sums", SpellSums},
    {"split large windows", SplitLargeWindows},
    {"spell pools", SpellPools},
    {"spell activations", SpellActivations, "activations spelled in operators that XNNPACK takes"},
};

constexpr GraphRewrite kForMicro[] = {
    {"spell GELUs", SpellGelus,
     "GELU operators approximated to within 0.005, since TFLite Micro has none",
     /*changes_rounding=*/true},
};

constexpr GraphRewrite kRepairs[] = {
    {"unfuse blockwise activations", UnfuseBlockwiseActivations, "", false, /*required=*/true},
};

}  // namespace

std::span<const GraphRewrite> ReshapingPasses() { return kReshaping; }
std::span<const GraphRewrite> LiteRtPasses() { return kForLiteRt; }
std::span<const GraphRewrite> MicroPasses() { return kForMicro; }
std::span<const GraphRewrite> RepairPasses() { return kRepairs; }

}  // namespace tflq
