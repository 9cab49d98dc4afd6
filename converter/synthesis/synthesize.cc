#include "converter/synthesis/synthesize.h"

#include <algorithm>
#include <cmath>

#include "calibration/tensor_bytes.h"
#include "converter/core/roles.h"
#include "converter/synthesis/aims.h"
#include "converter/targets/cost_model.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr int kMostSteps = 20;

// Calls `visit` with each value of a view, its place in the input, and its channel's normalization.
template <typename T, typename Visit>
void ForEachValue(const PixelInput& input, MatrixView<T> view, const Visit& visit) {
  const int64_t channels = std::ssize(input.black), step = input.planar ? 1 : channels;
  for (int64_t y = 0; y < input.height; ++y) {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t first =
          input.planar ? (c * input.height + y) * input.width : y * view.columns + c;
      const float black = input.black[c], level = input.level[c];
      T* values = &view(y, c);
      for (int64_t x = 0; x < input.width; ++x)
        visit(values[x * channels], first + x * step, black, level);
    }
  }
}

// Copies of the image fill a batch.
template <typename T>
void FeedPixels(const PixelInput& input, MatrixView<const T> pixels, Array& array) {
  array.Reset(DType::kFloat32, input.shape);
  const std::span<float> values = array.As<float>();
  ForEachValue(input, pixels,
               [to = values.data()](float pixel, int64_t i, float black, float level) {
                 to[i] = black + level * std::min(std::max(pixel, 0.0f), 255.0f);
               });
  for (size_t each = pixels.rows * pixels.columns, at = each; at < values.size(); at += each)
    std::copy_n(values.data(), each, &values[at]);
}

struct GeneratedImages : SampleSource {
  GeneratedImages(PixelInput form, int64_t count) : input(std::move(form)), images(count) {}

  int64_t size() const override { return std::ssize(images); }
  std::string Name(int64_t index) const override { return Cat("generated image ", index); }
  bool only_copies() const override { return true; }
  absl::Status Read(int64_t index, Sample& sample) const override {
    sample.resize(1);
    FeedPixels<uint8_t>(input,
                        {images[index].data(), input.height, input.width * std::ssize(input.black)},
                        sample[0]);
    return input.narrow ? input.narrow(sample[0]) : absl::OkStatus();
  }

  void Keep(int64_t index, ConstMatrix view) {
    images[index].resize(view.rows * view.columns);
    for (int64_t i = 0, y = 0; y < view.rows; ++y) {
      for (int64_t x = 0; x < view.columns; ++x)
        images[index][i++] = static_cast<uint8_t>(std::lrint(std::clamp(view(y, x), 0.0f, 255.0f)));
    }
  }

  PixelInput input;
  std::vector<std::vector<uint8_t>> images;
};

// The part of an entry that gradients can pass, as a model with one float input. Where an output
// lies behind suppression or an argmax, the scores before those take its place.
absl::StatusOr<Model> SmoothPart(const Model& model, const Entry& entry,
                                 const RuntimeOptions& runtime) {
  Model part;
  Subgraph& graph = part.subgraphs.emplace_back(model.subgraphs[entry.subgraph]);
  // How a tensor depends on the image. Where several ways meet, the last of these counts.
  enum Path : uint8_t { kApart, kInSteps, kSmooth, kSelected };
  std::vector<Path> paths(graph.tensors.size());
  int32_t& input = graph.inputs[0];
  if (!IsFloat(graph, input)) {
    const auto cast = std::ranges::find_if(
        graph.nodes, [&](const Node& node) { return std::ranges::count(node.inputs, input) > 0; });
    if (cast == graph.nodes.end() ||
        (cast->code != OpCode::kCast && cast->code != OpCode::kDequantize) ||
        !IsFloat(graph, cast->outputs[0]))
      return Unsupported("the model computes on its pixels as integers");
    input = cast->outputs[0];
    graph.nodes.erase(cast);
  }
  paths[input] = kSmooth;
  std::string obstacle = "no output depends on the image";
  for (const Node& node : graph.nodes) {
    const OpDef& def = *FindOp(node, runtime);
    Path path = kApart;
    for (const int32_t t : node.inputs) path = std::max(path, t == kNoTensor ? kApart : paths[t]);
    if (def.flow == Flow::kShapeOnly && path == kSmooth) path = kApart;
    if (path == kSmooth && (def.selects || !HasGradient(graph, node, def))) {
      path = def.selects || def.stateful || IsPlumbing(def) ? kSelected : kInSteps;
      obstacle = Cat(Describe(graph, node), " has no gradient");
    }
    for (const int32_t t : node.outputs) paths[t] = path;
  }
  // Back from the outputs, up to the first smooth tensors.
  std::vector<int32_t> ends = std::exchange(graph.outputs, {});
  std::vector<bool> seen(paths.size()), needed(paths.size());
  const UseIndex uses(graph);
  for (size_t i = 0; i < ends.size(); ++i) {
    const int32_t t = ends[i];
    if (t == kNoTensor || seen[t] || uses.producer[t] < 0) continue;
    seen[t] = true;
    needed[t] = paths[t] == kSmooth;
    if (needed[t]) graph.outputs.push_back(t);
    if (!needed[t])
      std::ranges::copy(graph.nodes[uses.producer[t]].inputs, std::back_inserter(ends));
  }
  if (graph.outputs.empty()) return Unsupported(obstacle);
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    if (std::ranges::none_of(graph.nodes[n].outputs, [&](int32_t t) { return needed[t]; })) {
      graph.nodes.erase(graph.nodes.begin() + static_cast<ptrdiff_t>(n));
      continue;
    }
    for (const int32_t t : graph.nodes[n].inputs) {
      if (t != kNoTensor) needed[t] = true;
    }
  }
  return part;
}

// Moves the images, which have been drawn.
absl::Status Optimize(const Model& model, const SynthesisRequest& request, int steps,
                      const RunSettings& settings, const std::shared_ptr<GeneratedImages>& drawn) {
  const PixelInput& input = request.input;
  TFLQ_ASSIGN_OR_RETURN(const Entry given, FindEntry(model, request.signature));
  TFLQ_ASSIGN_OR_RETURN(const Model part, SmoothPart(model, given, settings.runtime));
  const Subgraph& graph = part.subgraphs[0];
  TFLQ_ASSIGN_OR_RETURN(
      const BackwardPass pass,
      BackwardPass::Create(part, 0, graph.outputs, settings.runtime, /*holds_steps=*/true));
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(part, settings.runtime));
  const Entry entry = Entries(part)[0];
  const Feed feed = {entry.key, drawn};
  std::map<std::string, OutputKind> stated;
  for (const NamedTensor& output : given.outputs) {
    const auto own = std::ranges::find(entry.outputs, output.tensor, &NamedTensor::tensor);
    if (own != entry.outputs.end() && request.output_kinds.contains(output.name))
      stated[own->name] = request.output_kinds.at(output.name);
  }
  TFLQ_ASSIGN_OR_RETURN(const OutputMeanings meanings,
                        FindOutputMeanings(part, {&feed, 1}, settings, stated));
  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(part, {&feed, 1}, settings));
  const Tape::Ranges ranges = Tape::Split(graph, sizes[0], settings.job.memory_budget / 4);

  std::vector<Tape> tapes(std::max(settings.job.threads, 1), Tape(graph));
  std::vector<Aim> aims;
  // Calls `body` after a run for each range of nodes, from the last to the first.
  const auto record = [&](const SampleStep& step, const Sample& sample,
                          const auto& body) -> absl::Status {
    Tape& tape = tapes[step.worker];
    step.sessions[0]->SetObserver(&tape);
    for (size_t i = 1; i < ranges.ends.size(); ++i) {
      tape.Restrict(ranges.ends[i], ranges.ends[i - 1]);
      TFLQ_RETURN_IF_ERROR(step.sessions[0]->Run(entry, sample));
      TFLQ_RETURN_IF_ERROR(body(tape, i == 1));
    }
    return absl::OkStatus();
  };
  const auto for_each = [&](int64_t count, std::string_view stage, const SampleBody& body) {
    // A canvas has three arrays for each of its levels, and their sum.
    return ForEachSample({&program, 1}, SomeSamples({&feed, 1}, count, true), settings, stage, body,
                         ranges.bytes + 8 * sizes[0][graph.inputs[0]]);
  };
  TFLQ_RETURN_IF_ERROR(for_each(1, "", [&](const SampleStep& step) {
    return record(step, step.sample, [&](const Tape& tape, bool is_first) {
      if (is_first) aims = FindAims(graph, meanings.at(entry.key), tape);
      return absl::OkStatus();
    });
  }));
  if (aims.empty()) return Unsupported("no output holds scores or an embedding");

  return for_each(drawn->size(), "generating images", [&](const SampleStep& step) -> absl::Status {
    Dice dice(request.seed, step.index);
    Canvas canvas(input.height, input.width, std::ssize(input.black), dice);
    const Aim& aim = aims[step.index % aims.size()];
    const Dice answer(~request.seed, step.index);
    Sample sample(1);
    // In pixel values. Fewer steps have to be longer, but longer ones wander more.
    const float stride =
        2 * std::pow(static_cast<float>(kMostSteps) / static_cast<float>(steps), 0.7f);
    for (int i = 0; i < steps; ++i) {
      // A pattern that has to work at several offsets cannot be mere adversarial noise.
      const auto top = static_cast<int>(dice.Below(Canvas::kMargin + 1));
      const auto left = static_cast<int>(dice.Below(Canvas::kMargin + 1));
      FeedPixels(input, canvas.View(top, left), sample[0]);
      std::vector<Gradient> gradients(graph.tensors.size());
      TFLQ_RETURN_IF_ERROR(record(step, sample, [&](const Tape& tape, bool is_first) {
        if (is_first) gradients[aim.tensor] = SlopeToward(aim, answer, tape);
        return pass.Run(tape, gradients);
      }));
      Gradient& slopes = gradients[graph.inputs[0]];
      if (slopes.empty()) break;
      ForEachValue(input, canvas.StartGradient(top, left),
                   [from = slopes.data()](float& to, int64_t at, float, float level) {
                     const float slope = from[at] * level;
                     to = std::abs(slope) < 1e15f ? slope : 0;
                   });
      tapes[step.worker].Recycle(slopes);
      canvas.Descend(stride);
    }
    drawn->Keep(step.index, canvas.View(Canvas::kMargin / 2, Canvas::kMargin / 2));
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<Synthesis> Synthesize(const Model& model, const SynthesisRequest& request,
                                     const RunSettings& settings) {
  const PixelInput& input = request.input;
  // Beyond 24, the number of images hardly matters, so a slow model gives up those before steps.
  constexpr double kNanosecondsOfAllImages = 100e6, kNanosecondsOfAllSteps = 300e6;
  const double run = 1 + Nanoseconds(LiteRtCosts(), model, settings.runtime);
  auto count = static_cast<int64_t>(std::clamp(kNanosecondsOfAllImages / run, 24.0, 64.0));
  if (request.most_images > 0) count = std::min(count, request.most_images);
  const auto steps =
      static_cast<int>(std::clamp<double>(kNanosecondsOfAllSteps / run, 6, kMostSteps));
  const auto images = std::make_shared<GeneratedImages>(input, count);
  // The part that is differentiated takes floats.
  images->input.narrow = nullptr;
  TFLQ_RETURN_IF_ERROR(ParallelFor(settings.job, "drawing images", count, [&](int, int64_t index) {
    Dice dice(request.seed, index);
    images->Keep(index,
                 Canvas(input.height, input.width, std::ssize(input.black), dice).View(0, 0));
    return absl::OkStatus();
  }));
  const absl::Status moved = Optimize(model, request, steps, settings, images);
  images->input.narrow = input.narrow;
  if (moved.ok()) return Synthesis{images, steps};
  if (!absl::IsUnimplemented(moved)) return moved;
  return Synthesis{images, 0, std::string(moved.message())};
}

}  // namespace tflq
