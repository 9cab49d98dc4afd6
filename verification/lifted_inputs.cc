#include "verification/lifted_inputs.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tflq {
namespace {

constexpr std::string_view kLiftedMetadata = "tflq_lifted_normalization";
constexpr size_t kMostConstantsShown = 16;

// The first axis on which the constants differ, and the one after the last.
std::pair<size_t, size_t> ChannelAxes(const Shape& shape) {
  const auto varies = [](int32_t extent) { return extent != 1; };
  const size_t end = std::find_if(shape.rbegin(), shape.rend(), varies).base() - shape.begin();
  return {std::min<size_t>(std::ranges::find_if(shape, varies) - shape.begin(), end), end};
}

bool FitsInput(const LiftedInput& lifted, const Shape& input) {
  const auto [first, end] = ChannelAxes(lifted.shape);
  return lifted.shape.size() == input.size() &&
         std::equal(input.begin() + first, input.begin() + end, lifted.shape.begin() + first) &&
         std::ssize(lifted.mean) == NumElements(lifted.shape) && !lifted.mean.empty() &&
         lifted.std.size() == lifted.mean.size() &&
         std::ranges::all_of(lifted.std, [](float value) { return std::isnormal(value); });
}

}  // namespace

int64_t LiftedInput::RunLength(const Shape& input) const {
  return NumElements(std::span(input).subspan(std::min(ChannelAxes(shape).second, input.size())));
}

void LiftedInput::Normalize(Array& values) const {
  const int64_t run = RunLength(values.shape);
  int64_t i = 0;
  for (float& value : values.As<float>()) {
    const size_t channel = i++ / run % mean.size();
    value = (value - mean[channel]) / std[channel];
  }
}

void StoreLiftedInputs(std::span<const LiftedInput> inputs, Model& model) {
  nlohmann::json records;
  for (const LiftedInput& input : inputs) {
    records.push_back({{"signature", input.signature},
                       {"input", input.position},
                       {"shape", input.shape},
                       {"mean", input.mean},
                       {"std", input.std}});
    if (input.takes_bytes) records.back()["takes_bytes"] = true;
  }
  const std::string text = records.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  model.metadata.push_back(
      {std::string(kLiftedMetadata), Bytes::Of(std::vector<char>(text.begin(), text.end()))});
}

std::vector<LiftedInput> LiftedInputsOf(const Model& model, const Entry& entry) {
  const auto stored = std::ranges::find(model.metadata, kLiftedMetadata, &Metadata::name);
  std::vector<LiftedInput> inputs;
  if (stored == model.metadata.end()) return inputs;
  try {
    const std::span<const uint8_t> text = stored->data.span();
    for (const nlohmann::json& record : nlohmann::json::parse(text.begin(), text.end())) {
      LiftedInput input = {record.at("signature"), record.at("input"),
                           record.at("shape"),     record.at("mean"),
                           record.at("std"),       record.value("takes_bytes", false)};
      if (input.signature != entry.key || input.position >= entry.inputs.size()) continue;
      const int32_t tensor = entry.inputs[input.position].tensor;
      if (FitsInput(input, model.subgraphs[entry.subgraph].tensors[tensor].shape))
        inputs.push_back(std::move(input));
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  return inputs;
}

std::string DescribeLifted(const LiftedInput& input) {
  // Nine digits give back the very float32.
  const auto list = [](std::span<const float> values) {
    const auto append = [](std::string* text, float v) { absl::StrAppendFormat(text, "%.9g", v); };
    const std::string more = ", ...; " TFLQ_OPTION(json) " has all";
    return Cat(
        "[",
        absl::StrJoin(values.first(std::min(values.size(), kMostConstantsShown)), ", ", append),
        values.size() > kMostConstantsShown ? more : "", "]");
  };
  const auto [first, end] = ChannelAxes(input.shape);
  return Cat("takes (x - mean) / std, with mean ", list(input.mean), " and std ", list(input.std),
             first == end       ? ""
             : first + 1 == end ? Cat(" along axis ", first)
                                : Cat(" over axes ", first, " to ", end - 1));
}

}  // namespace tflq
