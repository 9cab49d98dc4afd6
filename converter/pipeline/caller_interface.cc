#include "converter/pipeline/caller_interface.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "converter/normalize/normalize.h"
#include "runtime/decoder.h"
#include "schema/tflite_metadata.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// As MediaPipe takes them: a batch of gray, RGB or RGBA images.
bool IsImageInput(const Tensor& tensor) {
  const int32_t channels = tensor.shape.size() == 4 ? tensor.shape[3] : 0;
  return tensor.type == DType::kFloat32 && (channels == 1 || channels == 3 || channels == 4);
}

// (pixel - mean) / std is scale * (pixel - zero point). A mean such as 127.5 has to be rounded.
std::optional<Affine> PixelParams(const InputNormalization& stated) {
  const auto [least_mean, most_mean] = std::ranges::minmax(stated.mean);
  const auto [least_std, most_std] = std::ranges::minmax(stated.std);
  if (least_mean != most_mean || least_std != most_std || least_mean < 0 || least_mean > 255 ||
      least_std < 0 || !std::isnormal(1 / least_std)) {
    return std::nullopt;
  }
  return Affine{1 / least_std, static_cast<int32_t>(std::lround(least_mean))};
}

void PinPixelInput(const std::string& name, const InputNormalization& stated,
                   PipelineState& state) {
  PlanOptions& plan = state.bench.plan_options;
  if (plan.input_type != DType::kUint8) {
    // Firmware converts its pixels itself.
    if (state.target.runtime != Runtime::kLiteRt) return;
    state.record.warnings.push_back(Cat("The metadata describes ", Quoted(name),
                                        " as an image for MediaPipe Tasks, which ",
                                        "refuses an image input of ", TypeName(plan.input_type),
                                        ". For it, use " TFLQ_OPTION(io_type) " uint8 or float."));
  } else if (const std::optional<Affine> params = PixelParams(stated)) {
    plan.pins.push_back({name, *params});
    state.record.notes.push_back(
        Cat("The input ", Quoted(name), " takes raw pixels: its scale ",
            "and zero point come from the metadata's mean and std.",
            plan.output_type == DType::kFloat32
                ? ""
                : " Some MediaPipe tasks, such as the hand landmarker, need float outputs."));
  } else {
    state.record.warnings.push_back(
        Cat("MediaPipe Tasks feeds raw pixels to a uint8 input, but no single scale and zero ",
            "point gives the mean and std that the metadata states for ", Quoted(name),
            ". For it, use " TFLQ_OPTION(io_type) " float."));
  }
}

}  // namespace

absl::Status PinPixelInputs(PipelineState& state) {
  const PlanOptions& plan = state.bench.plan_options;
  if (plan.input_type == DType::kFloat32) return absl::OkStatus();
  const Model& model = state.bench.model;
  const absl::StatusOr<std::vector<InputNormalization>> stated = ReadInputNormalization(model);
  if (!stated.ok()) {
    state.record.warnings.push_back(Cat("The inputs get their scales from the data, since ",
                                        std::string(stated.status().message()), "."));
    return absl::OkStatus();
  }
  const std::vector<Entry> entries = Entries(model);
  const auto entry = std::ranges::find(entries, 0, &Entry::subgraph);
  for (size_t i = 0; entry != entries.end() && i < entry->inputs.size(); ++i) {
    const NamedTensor& input = entry->inputs[i];
    const Tensor& tensor = model.subgraphs[0].tensors[input.tensor];
    const bool pinned = std::ranges::any_of(plan.pins, [&](const Pin& pin) {
      return pin.name == input.name || pin.name == tensor.name;
    });
    if (!(*stated)[i].mean.empty() && IsImageInput(tensor) &&
        !(pinned && plan.input_type == DType::kUint8)) {
      PinPixelInput(input.name, (*stated)[i], state);
    }
  }
  return absl::OkStatus();
}

absl::Status WarnOfLostMetadata(PipelineState& state) {
  if (state.bench.model.metadata.size() == state.original.metadata.size()) return absl::OkStatus();
  state.record.warnings.emplace_back(
      "TFLITE_METADATA was dropped, since it describes a signature that was left out. If the app "
      "needs metadata, write it anew.");
  return absl::OkStatus();
}

absl::Status WarnOfTrainedWeights(PipelineState& state) {
  const std::vector<std::string> names =
      FindTrainedWeights(state.bench.model, state.bench.run.runtime);
  if (names.empty()) return absl::OkStatus();
  state.record.warnings.push_back(
      Cat("The model trains or loads weights on the device, in the variable ", Quoted(names[0]),
          names.size() > 1 ? Cat(" and ", names.size() - 1, " more") : "", ". ",
          state.calibrates ? "In integers, small updates are rounded away and large ones clipped"
                           : "They stay in float, so they get no smaller",
          ". To ship only inference, with constant weights, keep its signature with " TFLQ_OPTION(
              signature) "."));
  return absl::OkStatus();
}

// A streaming model takes a signal and its state, and gives a result and the next state. The result
// often has the signal's shape, so the first input counts as state only if it is called that.
absl::Status SuggestState(PipelineState& state) {
  if (!state.calibrates || !state.options.run.runtime.fed_back.empty() ||
      HasSequenceEntry(state.bench.model))
    return absl::OkStatus();
  for (const Entry& entry : Entries(state.bench.model)) {
    if (entry.inputs.size() < 2 || entry.outputs.size() < 2) continue;
    const Subgraph& graph = state.bench.model.subgraphs[entry.subgraph];
    const auto is_called_state = [](const NamedTensor& end) {
      return absl::StrContains(absl::AsciiStrToLower(end.name), "state");
    };
    const bool by_name = std::ranges::any_of(entry.inputs, is_called_state);
    for (const NamedTensor& input : std::span(entry.inputs).subspan(by_name ? 0 : 1)) {
      const Tensor& tensor = graph.tensors[input.tensor];
      if (tensor.type != DType::kFloat32 || (by_name && !is_called_state(input))) continue;
      std::vector<NamedTensor> alike;
      std::ranges::copy_if(entry.outputs, std::back_inserter(alike), [&](const NamedTensor& end) {
        const Tensor& output = graph.tensors[end.tensor];
        return output.type == tensor.type && output.shape == tensor.shape;
      });
      if (alike.empty()) continue;
      state.record.notes.push_back(
          Cat("The input ", Quoted(input.name), " has the shape of an output. If the caller feeds ",
              "it back, add " TFLQ_OPTION(state) " ", alike.size() == 1 ? alike[0].name : "OUTPUT",
              "=", input.name, " for each such pair, to calibrate and verify in a closed loop."));
      return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace tflq
