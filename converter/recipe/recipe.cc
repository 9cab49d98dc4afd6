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
  return Request(model, choice);
}

absl::StatusOr<Request> FromRecipe(const NamedModel& model, const ConverterOptions& options) {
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

// An option that changes the choices of some operators.
struct LayerOption {
  const char* mention;
  void (*change)(Choice&, const std::string& label);
  bool takes_regex = true;
};

// The value names all nodes with "*", those of a type, or those with an output in whose name the
// regex occurs.
absl::Status ApplyOption(const NamedModel& model, const LayerOption& option,
                         const std::string& value, Request& request) {
  const std::string label = Cat(option.mention, " '", value, "'");
  const std::string type = CanonicalType(value);
  Search search;
  if (value != "*" && !ParseOpCode(type) && !model.Types().contains(type)) {
    if (!option.takes_regex) return Misuse(label, " is no operator type; ", TypesPresent(model));
    if (value.empty()) return Misuse(option.mention, " needs an operator type or a regex");
    absl::StatusOr<Search> compiled = CompileSearch(value);
    TFLQ_RETURN_IF_ERROR(Annotate(compiled.status(), option.mention));
    search = *std::move(compiled);
  }
  const auto is_named = [&](const NamedOperator& op) {
    if (!search) return value == "*" || OpName(op.node) == type;
    return std::ranges::any_of(op.node.outputs,
                               [&](int32_t t) { return search(op.graph.tensors[t].name); });
  };

  bool matched = false;
  for (const Subgraph& graph : model.normalized.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (std::ranges::none_of(model.NamesOf(graph, node), is_named)) continue;
      request.Change(node.origin, [&](Choice& choice) { option.change(choice, label); });
      matched = true;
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

absl::StatusOr<Request> ResolveRequest(const Model& original, const Model& normalized,
                                       const ConverterOptions& options) {
  const NamedModel model = {original, normalized};
  absl::StatusOr<Request> request =
      options.recipe ? FromRecipe(model, options) : FromMode(normalized, options);
  if (!request.ok() && !options.recipe) return request;
  TFLQ_RETURN_IF_ERROR(Annotate(
      request.status(),
      Cat(TFLQ_OPTION(recipe), options.recipe_name.empty() ? "" : " ", options.recipe_name)));
  if (options.io_type) request->input_type = request->output_type = options.io_type;

  // The wider precision comes later, and so wins.
  const std::pair<LayerOption, const std::vector<std::string>&> by_layer[] = {
      {{TFLQ_OPTION(per_tensor), MakePerTensor, /*takes_regex=*/false}, options.per_tensor},
      {{TFLQ_OPTION(int16), MakeInt16}, options.int16},
      {{TFLQ_OPTION(keep_float), MakeFloat}, options.keep_float}};
  for (const auto& [option, values] : by_layer) {
    for (const std::string& value : values)
      TFLQ_RETURN_IF_ERROR(ApplyOption(model, option, value, *request));
  }
  return request;
}

}  // namespace tflq
