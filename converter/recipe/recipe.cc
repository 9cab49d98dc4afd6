#include "converter/recipe/recipe.h"

#include <algorithm>

#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "graph/query.h"

namespace tflq {
namespace {

// Smaller weights save too little to be worth their error, where activations stay float.
constexpr int64_t kSmallestWeights = 1024;

Precision PrecisionOf(Mode mode) {
  switch (mode) {
    case Mode::kInt16x8:
      return Precision::kInt16;
    case Mode::kDynamic:
      return Precision::kDynamic;
    case Mode::kWeightOnly:
      return Precision::kWeightOnly;
    case Mode::kFloat16:
      return Precision::kFloat16;
    default:
      return Precision::kInt8;
  }
}

absl::StatusOr<Request> FromMode(const Model& model, const ConverterOptions& options) {
  const bool weights_alone = options.mode == Mode::kDynamic || options.mode == Mode::kWeightOnly;
  const Choice choice{.precision = PrecisionOf(options.mode),
                      .weight_bits = options.weight_bits,
                      .block_size = options.block_size,
                      .min_weight_elements = weights_alone ? kSmallestWeights : 0};
  TFLQ_RETURN_IF_ERROR(CheckWeights(choice));
  if (options.mode == Mode::kFloat16 && (options.weight_bits != 8 || !options.per_tensor.empty())) {
    return Misuse(TFLQ_OPTION(weight_bits) " and " TFLQ_OPTION(
        per_tensor) " do not go with " TFLQ_OPTION(mode) " float16");
  }
  if (options.block_size != 0 && (options.weight_bits != 4 || !weights_alone)) {
    return Misuse(TFLQ_OPTION(block_size) " needs " TFLQ_OPTION(weight_bits) " 4, and " TFLQ_OPTION(
        mode) " dynamic or weight-only");
  }
  return Request{SameForAll(model, choice)};
}

absl::StatusOr<Request> FromRecipe(const Model& model, const ConverterOptions& options) {
  if (options.mode != Mode::kInt8 || options.weight_bits != 8 || options.block_size != 0) {
    return Misuse("it takes the place of " TFLQ_OPTION(mode) ", " TFLQ_OPTION(
        weight_bits) " and " TFLQ_OPTION(block_size) "; leave those out");
  }
  Json recipe;
  try {
    recipe = Json::parse(*options.recipe);
  } catch (const Json::exception& error) {
    return Misuse("it is not JSON: ", error.what());
  }
  return recipe.is_array() ? ReadRuleList(model, recipe) : ReadSavedRecipe(model, recipe);
}

bool IsOperatorType(const Model& model, const std::string& name) {
  return ParseOpCode(name) || std::ranges::any_of(model.subgraphs, [&](const Subgraph& graph) {
           return std::ranges::any_of(graph.nodes,
                                      [&](const Node& node) { return OpName(node) == name; });
         });
}

// Changes the choices of the nodes that a flag's value names: all for "*", those of a type, or
// those with an output in whose name the regex occurs.
absl::Status ApplyFlag(const Model& model, std::string_view flag, const std::string& value,
                       Choices& choices,
                       const std::function<void(Choice&, const std::string& label)>& change) {
  const std::string label = Cat(flag, " '", value, "'");
  const std::string type = CanonicalType(value);
  Search search;
  if (value != "*" && !IsOperatorType(model, type)) {
    if (flag == TFLQ_OPTION(per_tensor))
      return Misuse(label, " is no operator type; ", TypesPresent(model));
    if (value.empty()) return Misuse(flag, " needs an operator type or a regex");
    absl::StatusOr<Search> compiled = CompileSearch(value);
    TFLQ_RETURN_IF_ERROR(Annotate(compiled.status(), flag));
    search = *std::move(compiled);
  }
  bool matched = false;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const auto named = [&](int32_t t) { return search(graph.tensors[t].name); };
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      if (search ? std::ranges::any_of(node.outputs, named)
                 : value == "*" || OpName(node) == type) {
        change(choices[s][n], label);
        matched = true;
      }
    }
  }
  if (matched) return absl::OkStatus();
  if (search) return Misuse(label, " matches nothing; the inspect command lists the tensor names");
  return Misuse(label, " matches nothing; ", TypesPresent(model));
}

void MakePerTensor(Choice& choice, const std::string& /*label*/) {
  choice.per_channel = false;
  choice.block_size = 0;
}

void MakeInt16(Choice& choice, const std::string& label) {
  if (choice.precision == Precision::kInt16) return;
  choice = {.precision = Precision::kInt16,
            .weight_bits = choice.weight_bits,
            .per_channel = choice.per_channel,
            .reason = label};
}

void MakeFloat(Choice& choice, const std::string& label) {
  choice = {.precision = Precision::kFloat, .reason = label};
}

}  // namespace

absl::StatusOr<Request> ResolveRequest(const Model& normalized, const ConverterOptions& options) {
  absl::StatusOr<Request> request =
      options.recipe ? FromRecipe(normalized, options) : FromMode(normalized, options);
  if (!request.ok())
    return options.recipe ? Annotate(request.status(), TFLQ_OPTION(recipe)) : request;
  if (options.io_type) request->input_type = request->output_type = options.io_type;

  // The wider precision comes later, and so wins.
  Choices& choices = request->choices;
  for (const std::string& value : options.per_tensor) {
    TFLQ_RETURN_IF_ERROR(
        ApplyFlag(normalized, TFLQ_OPTION(per_tensor), value, choices, MakePerTensor));
  }
  for (const std::string& value : options.int16) {
    TFLQ_RETURN_IF_ERROR(ApplyFlag(normalized, TFLQ_OPTION(int16), value, choices, MakeInt16));
  }
  for (const std::string& value : options.keep_float) {
    TFLQ_RETURN_IF_ERROR(ApplyFlag(normalized, TFLQ_OPTION(keep_float), value, choices, MakeFloat));
  }
  return request;
}

}  // namespace tflq
