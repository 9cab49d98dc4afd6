#include "converter/recipe/recipe.h"

#include <algorithm>

#include "converter/core/roles.h"
#include "converter/plan/weight_sets.h"
#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "converter/transformer/file_regions.h"
#include "graph/names.h"
#include "graph/query.h"
#include "runtime/registry.h"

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
  if (options.block_size != 0 && (options.weight_bits == 8 || !weights_alone)) {
    return Misuse(TFLQ_OPTION(block_size) " needs " TFLQ_OPTION(
        weight_bits) " 4 or 2, and " TFLQ_OPTION(mode) " dynamic or weight-only");
  }
  Request request(model, choice);
  request.integer_tables = true;
  return request;
}

absl::Status BundleRecipeError() {
  return Misuse("it has rules for each model of a .litertlm bundle; save the list of rules for ",
                "this .tflite file as a recipe of its own");
}

absl::StatusOr<Request> FromRecipe(const NamedModel& model, const ConverterOptions& options) {
  if (options.mode != Mode::kInt8 || options.weight_bits != 8 || options.block_size != 0) {
    return Misuse("it takes the place of " TFLQ_OPTION(mode) ", " TFLQ_OPTION(
        weight_bits) " and " TFLQ_OPTION(block_size) "; leave those out");
  }
  if (const std::optional<Json> rules = NamedRules(*options.recipe))
    return ReadRuleList(model, *rules);
  if (IsBundleRecipeName(*options.recipe)) return BundleRecipeError();
  Json recipe;
  try {
    recipe = Json::parse(*options.recipe);
  } catch (const Json::exception& error) {
    return Misuse("it is not JSON: ", error.what());
  }
  // A bundle's recipe has one for each of its models, and may have one for all others.
  if (recipe.is_object() && !recipe.contains("format") && !recipe.contains("version")) {
    const auto is_part = [](const auto& item) { return item.key().starts_with("tf_lite_"); };
    for (const auto& item : recipe.items()) {
      if (is_part(item)) return BundleRecipeError();
    }
    const Json usual = recipe.size() == 1 ? recipe.value("default", Json()) : Json();
    if (usual.is_array()) recipe = usual;
    if (usual.is_string()) recipe = NamedRules(usual.get<std::string>()).value_or(recipe);
  }
  return recipe.is_array() ? ReadRuleList(model, recipe) : ReadSavedRecipe(model, recipe);
}

// An option that changes the choices of some operators.
struct LayerOption {
  const char* mention;
  void (*change)(Choice&, const std::string& label);
  bool takes_regex = true;
  // It also changes the other readers of a node's weights, which would else be stored twice.
  bool follows_weights = false;
};

const Tensor* LayerOrTable(const Subgraph& graph, const Node& node) {
  if (const Tensor* table = TableOf(graph, node)) return table;
  const OpDef* def = FindOp(node, {});
  return def == nullptr ? nullptr : WeightsOf(graph, node, *def);
}

// The value names all nodes with "*", those of a type or in a kind of region, those with that short
// name, or those with an output in whose name the regex occurs.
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
    if (op.node.region >= 0 && RegionKindName(op.graph.regions[op.node.region].kind) == value)
      return true;
    return std::ranges::any_of(op.node.outputs, [&](int32_t t) {
      const std::string& name = op.graph.tensors[t].name;
      return ShortName(name) == value || search(name);
    });
  };

  bool matched = false;
  std::vector<const Tensor*> changed_weights;
  const auto change_where = [&](const auto& applies) {
    for (const Subgraph& graph : model.normalized.subgraphs) {
      for (const Node& node : graph.nodes) {
        const Tensor* weights = option.follows_weights ? LayerOrTable(graph, node) : nullptr;
        if (!applies(graph, node, weights) || (option.follows_weights && !weights)) continue;
        request.Change(node.origin, [&](Choice& choice) { option.change(choice, label); });
        if (weights != nullptr) changed_weights.push_back(weights);
        matched = true;
      }
    }
  };
  change_where([&](const Subgraph& graph, const Node& node, const Tensor*) {
    return std::ranges::any_of(model.NamesOf(graph, node), is_named);
  });
  change_where([named = changed_weights](const Subgraph&, const Node&, const Tensor* weights) {
    return weights != nullptr && std::ranges::any_of(named, [&](const Tensor* t) {
             return HaveEqualValues(*t, *weights);
           });
  });
  if (!matched && option.follows_weights)
    return Misuse(label, " matches no operator with weights; `inspect " TFLQ_OPTION(
                             operators) "` lists them");
  if (matched) return absl::OkStatus();
  if (search)
    return Misuse(label, " matches nothing; `inspect " TFLQ_OPTION(
                             operators) "` lists the names and regions");
  return Misuse(label, " matches nothing; ", TypesPresent(model));
}

void MakePerTensor(Choice& choice, const std::string& /*label*/) {
  choice.per_channel = false;
  choice.block_size = 0;
}

void MakeEightBit(Choice& choice, const std::string& label) {
  if (choice.weight_bits == 8) return;
  choice.weight_bits = 8;
  choice.block_size = 0;
  choice.reason = label;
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
  // Finding the regions takes time, so it waits for an option that names one.
  const bool names_region = std::ranges::any_of(options.keep_float, IsRegionKindName) ||
                            std::ranges::any_of(options.int16, IsRegionKindName) ||
                            std::ranges::any_of(options.keep_8_bit, IsRegionKindName);
  const Model marked =
      names_region ? WithTransformerRegions(original, normalized, options.run.runtime) : original;
  const NamedModel model = {marked, normalized};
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
      {{TFLQ_OPTION(keep_8_bit), MakeEightBit, true, /*follows_weights=*/true}, options.keep_8_bit},
      {{TFLQ_OPTION(int16), MakeInt16}, options.int16},
      {{TFLQ_OPTION(keep_float), MakeFloat}, options.keep_float}};
  for (const auto& [option, values] : by_layer) {
    for (const std::string& value : values)
      TFLQ_RETURN_IF_ERROR(ApplyOption(model, option, value, *request));
  }
  return request;
}

}  // namespace tflq
