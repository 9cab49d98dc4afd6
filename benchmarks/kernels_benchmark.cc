// Times the tuned kernels on layers of small MobileNets and transformers.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "kernels/reference/convolution.h"
#include "kernels/simd/convolution.h"

namespace tflq {
namespace {

struct NamedShape {
  std::string name;
  ConvolutionShape shape;
  // The weights are packed anew for each run, as in attention.
  bool repacks = false;
};

WindowGeometry SameWindow(int32_t size, int32_t channels, int32_t filter, int32_t stride) {
  const int32_t out = (size + stride - 1) / stride;
  const int32_t pad = std::max((out - 1) * stride + filter - size, 0) / 2;
  return {1, size, size, channels, out, out, filter, filter, stride, stride, 1, 1, pad, pad};
}

std::string Name(const std::string& kind, const WindowGeometry& w) {
  return kind + std::to_string(w.filter_h) + "s" + std::to_string(w.stride_h) + "_" +
         std::to_string(w.in_h) + "x" + std::to_string(w.in_c);
}

NamedShape Conv(const WindowGeometry& w, int32_t out_c) {
  return {Name("conv", w) + "to" + std::to_string(out_c),
          {w, out_c, 1, {.out = w.taps() * w.in_c, .tap = w.in_c}}};
}

NamedShape Depthwise(const WindowGeometry& w) {
  return {Name("depthwise", w), {w, w.in_c, w.in_c, {.out = 1, .tap = w.in_c}}};
}

std::vector<NamedShape> Shapes() {
  return {Conv(SameWindow(224, 3, 3, 2), 8),          Conv(SameWindow(32, 16, 3, 1), 16),
          Conv(SameWindow(8, 64, 3, 1), 64),          Conv(SameWindow(112, 8, 1, 1), 16),
          Conv(SameWindow(72, 8, 1, 1), 48),          Conv(SameWindow(36, 48, 1, 1), 8),
          Conv(SameWindow(9, 144, 1, 1), 24),         Conv(SameWindow(14, 128, 1, 1), 128),
          Depthwise(SameWindow(112, 8, 3, 1)),        Depthwise(SameWindow(72, 48, 3, 2)),
          Depthwise(SameWindow(44, 24, 3, 1)),        Depthwise(SameWindow(14, 128, 3, 1)),
          Depthwise(SameWindow(22, 48, 5, 1)),        Depthwise(SameWindow(6, 192, 7, 1)),
          {"classifier", DenseShape(1, 1280, 1001)},  {"dense", DenseShape(99, 64, 256)},
          {"attention", DenseShape(99, 64, 99), true}};
}

std::vector<uint8_t> RandomValues(Element type, int64_t count) {
  std::mt19937 random;
  std::vector<uint8_t> bytes(count * ElementBytes(type));
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<float>(random() % 255) / 255;
    const auto bits = static_cast<uint32_t>(random());
    const void* from = type == Element::kFloat ? static_cast<const void*>(&value) : &bits;
    std::memcpy(&bytes[i * ElementBytes(type)], from, ElementBytes(type));
  }
  return bytes;
}

ConvolutionSpec SpecOf(const ConvolutionShape& shape, Element type) {
  ConvolutionSpec spec = {.shape = shape, .input = {type}, .output = {type}, .clamp = {0, 127}};
  if (type == Element::kFloat) {
    spec.float_bias.resize(shape.out_c);
    return spec;
  }
  spec.weights.type = Element::kInt8;
  spec.integer_bias.resize(shape.out_c);
  spec.multipliers.assign(shape.out_c, 0.003);
  if (type == Element::kInt16) spec.rescaling = Rescaling::kWide;
  return spec;
}

// Aligned as the interpreter's tensors are.
struct alignas(simd::kVectorBytes) Line {
  uint8_t bytes[simd::kVectorBytes];
};
std::vector<Line> Lines(int64_t bytes) { return std::vector<Line>(bytes / sizeof(Line) + 1); }

void Convolve(benchmark::State& state, const NamedShape& layer, Element type, bool tuned) {
  const ConvolutionSpec spec = SpecOf(layer.shape, type);
  const WindowGeometry& w = spec.shape.window;
  const int64_t outputs = int64_t{w.out_h} * w.out_w * spec.shape.out_c;
  const auto values = RandomValues(type, int64_t{w.in_h} * w.in_w * w.in_c);
  const auto weights = RandomValues(spec.weights.type, spec.shape.out_c * spec.shape.depth());
  const auto convolution = tuned ? simd::MakeConvolution(spec) : reference::MakeConvolution(spec);
  convolution->SetWeights(weights.data());
  auto input = Lines(values.size()), output = Lines(outputs * ElementBytes(type));
  auto scratch = Lines(convolution->ScratchBytes());
  std::memcpy(input.data(), values.data(), values.size());
  while (state.KeepRunning()) {
    if (layer.repacks) convolution->SetWeights(weights.data());
    convolution->Run(input.data(), output.data(), scratch.data());
    benchmark::ClobberMemory();
  }
  state.counters["products"] = benchmark::Counter(static_cast<double>(outputs * spec.shape.depth()),
                                                  benchmark::Counter::kIsIterationInvariantRate);
}

void RegisterAll() {
  const std::pair<std::string, Element> types[] = {
      {"float", Element::kFloat}, {"int8", Element::kInt8}, {"int16", Element::kInt16}};
  for (const bool tuned : {true, false}) {
    for (const auto& [type_name, type] : types) {
      for (const NamedShape& layer : Shapes()) {
        const std::string name = (tuned ? "tuned/" : "reference/") + type_name + "/" + layer.name;
        benchmark::RegisterBenchmark(name.c_str(), Convolve, layer, type, tuned)
            ->Unit(benchmark::kMicrosecond);
      }
    }
  }
}

}  // namespace
}  // namespace tflq

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  tflq::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
