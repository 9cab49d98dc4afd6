#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "converter/core/roles.h"
#include "converter/narrow/rotate_layers.h"
#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "graph/query.h"

namespace tflq {
namespace {

// All but the first three choose scales or round in some way. Our own search and fitting take their
// place, as they do that of plain min/max.
enum Algorithm {
  kMinMax,
  kNoQuantize,
  kFloatCasting,
  kHadamard,
  kDecomposedHadamard,
  kGptq,
  kOscar,
  kOctav,
  kMse
};
constexpr std::string_view kAlgorithms[] = {"min_max_uniform_quantize",
                                            "no_quantize",
                                            "float_casting",
                                            "HADAMARD_ROTATION",
                                            "DECOMPOSED_HADAMARD_ROTATION",
                                            "GPTQ",
                                            "OSCAR",
                                            "OCTAV",
                                            "MSE"};
enum Number { kSigned, kUnsigned, kReal };
constexpr std::string_view kNumbers[] = {"INT", "UINT", "FLOAT"};
constexpr std::string_view kGranularities[] = {"TENSORWISE",   "CHANNELWISE",   "BLOCKWISE_32",
                                               "BLOCKWISE_64", "BLOCKWISE_128", "BLOCKWISE_256"};
constexpr std::string_view kComputePrecisions[] = {"FLOAT", "INTEGER"};

struct TensorConfig {
  int bits = 0;
  bool symmetric = true;
  bool per_channel = false;
  int block_size = 0;
  Number number = kSigned;
  // 0 for no limit.
  int largest_rotation = 0;
};

struct Rule {
  std::string label;
  std::string regex;
  Search search;
  std::string operation;
  Choice choice{.precision = Precision::kFloat};
  // What it makes of an input or output, if it can apply to one.
  std::optional<DType> end_type = DType::kFloat32;
  bool skip_checks = false;
  std::string fitting_algorithm;
  bool matched = false;
};

absl::StatusOr<TensorConfig> ReadTensorConfig(const Json& json) {
  JsonFields fields(json);
  fields.Require({"num_bits"});
  TensorConfig config{.bits = fields.Count("num_bits", 0),
                      .symmetric = fields.Bool("symmetric", true),
                      .block_size = fields.Count("block_size", 0),
                      .number = static_cast<Number>(fields.OneOf("dtype", kNumbers))};
  // Older recipes give the size apart from the granularity.
  if (config.block_size == 0 || fields.Text("granularity") != "BLOCKWISE") {
    const size_t granularity = fields.OneOf("granularity", kGranularities);
    config.per_channel = granularity > 0;
    if (granularity > 1 && config.block_size == 0) config.block_size = 8 << granularity;
  }
  config.per_channel |= config.block_size != 0;
  config.largest_rotation = fields.Count("max_hadamard_size", 0);
  // The other parameters tune what our own methods replace.
  if (const Json* given = fields.Find("algorithm_params"); given != nullptr && given->is_object())
    config.largest_rotation =
        JsonFields(*given).Count("max_hadamard_size", config.largest_rotation);
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  return config;
}

absl::Status SetActivations(const TensorConfig& config, Rule& rule) {
  const bool wide = config.bits == 16 && config.symmetric && config.number == kSigned;
  if (config.per_channel || (!wide && (config.bits != 8 || config.number == kReal))) {
    return Misuse("activations must be TENSORWISE, and either 8-bit or symmetric 16-bit integers");
  }
  rule.choice.precision = wide ? Precision::kInt16 : Precision::kInt8;
  rule.choice.symmetric_activations = !wide && config.symmetric;
  rule.end_type = wide ? DType::kInt16 : DType::kInt8;
  if (config.number != kUnsigned) return absl::OkStatus();
  rule.end_type = DType::kUint8;
  if (rule.operation == "*" || rule.operation == "INPUT" || rule.operation == "OUTPUT") {
    return absl::OkStatus();
  }
  return Misuse("only INPUT and OUTPUT can be UINT");
}

absl::Status ReadOpConfig(const Json& json, Algorithm algorithm, Rule& rule) {
  JsonFields fields(json);
  fields.Require({"weight_tensor_config"});
  const Json* weight_json = fields.Find("weight_tensor_config");
  const Json* activation_json = fields.Find("activation_tensor_config");
  const bool integer = fields.OneOf("compute_precision", kComputePrecisions) == 1;
  const bool dequantize = fields.Bool("explicit_dequantize", false);
  rule.skip_checks = fields.Bool("skip_checks", false);
  rule.choice.min_weight_elements = fields.Count("min_weight_elements", 0);
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  TFLQ_ASSIGN_OR_RETURN(const TensorConfig weights, ReadTensorConfig(*weight_json));
  rule.end_type.reset();

  if (algorithm == kFloatCasting) {
    rule.choice.precision = Precision::kFloat16;
    if (weights.number == kReal && weights.bits == 16 && !integer && activation_json == nullptr) {
      return absl::OkStatus();
    }
    return Misuse("float_casting needs 16-bit FLOAT weights and FLOAT compute_precision");
  }
  if (weights.number != kSigned) return Misuse("its weights must have the dtype INT");
  rule.choice.weight_bits = weights.bits;
  rule.choice.per_channel = weights.per_channel;
  rule.choice.block_size = weights.block_size;
  TFLQ_RETURN_IF_ERROR(CheckWeights(rule.choice));
  if (weights.block_size != 0 && activation_json != nullptr)
    return Misuse("blocks need float activations");
  if (algorithm == kHadamard || algorithm == kDecomposedHadamard) {
    if (activation_json != nullptr) return Misuse("a Hadamard rotation needs float activations");
    rule.choice.forced_rotation =
        weights.largest_rotation > 0 ? weights.largest_rotation : kLargestRotation;
  }
  if (algorithm == kGptq || algorithm == kOscar) rule.fitting_algorithm = kAlgorithms[algorithm];
  if (integer == dequantize || (!integer && activation_json != nullptr)) {
    return Misuse("it must have either INTEGER compute_precision, or FLOAT with ",
                  "explicit_dequantize and no activation_tensor_config");
  }
  if (integer && !weights.symmetric) return Misuse("integer kernels need symmetric weights");
  rule.choice.precision = integer ? Precision::kDynamic : Precision::kWeightOnly;
  if (activation_json == nullptr) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const TensorConfig activations, ReadTensorConfig(*activation_json));
  return SetActivations(activations, rule);
}

absl::Status ReadRule(const Json& json, Rule& rule) {
  JsonFields fields(json);
  rule.regex = fields.Text("regex");
  rule.operation = CanonicalType(fields.Text("operation"));
  const auto algorithm = static_cast<Algorithm>(fields.OneOf("algorithm_key", kAlgorithms));
  const Json* config = fields.Find("op_config");
  fields.Require({"regex", "operation", "algorithm_key"});
  if (algorithm != kNoQuantize) fields.Require({"op_config"});
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  constexpr std::string_view kOthers[] = {"*", "INPUT", "OUTPUT", "CUSTOM_OP"};
  if (!ParseOpCode(rule.operation) && std::ranges::count(kOthers, rule.operation) == 0) {
    return Misuse("unknown operation '", rule.operation, "'");
  }
  TFLQ_ASSIGN_OR_RETURN(rule.search, CompileSearch(rule.regex));
  if (algorithm != kNoQuantize) TFLQ_RETURN_IF_ERROR(ReadOpConfig(*config, algorithm, rule));
  // A rule for everything is the recipe's mode, and no exception that needs a reason.
  const bool general = rule.operation == "*" && rule.regex == ".*" && algorithm != kNoQuantize;
  if (rule.choice.precision != Precision::kInt8 && !general)
    rule.choice.reason = Cat("recipe ", rule.label);
  return absl::OkStatus();
}

// In rising priority. Rules with one regex stay together where that regex first came, and among
// them a rule replaces those that it covers.
absl::StatusOr<std::vector<Rule>> ReadRules(const Json& list) {
  std::vector<std::vector<Rule>> groups;
  std::map<std::string, size_t> group_of;
  for (size_t i = 0; i < list.size(); ++i) {
    Rule rule{.label = Cat("rule ", i + 1)};
    TFLQ_RETURN_IF_ERROR(Annotate(ReadRule(list[i], rule), rule.label));
    const auto [place, added] = group_of.try_emplace(rule.regex, groups.size());
    std::vector<Rule>& group = added ? groups.emplace_back() : groups[place->second];
    if (rule.operation == "*") group.clear();
    const auto same = std::ranges::find(group, rule.operation, &Rule::operation);
    (same != group.end() ? *same : group.emplace_back()) = std::move(rule);
  }
  std::vector<Rule> rules;
  for (std::vector<Rule>& group : groups) std::ranges::move(group, std::back_inserter(rules));
  if (rules.empty()) return Misuse("it has no rules");
  return rules;
}

// The operators to which AI Edge Quantizer applies a "*" rule. For the others an earlier rule
// holds.
bool WildcardCovers(const Rule& rule, OpCode code) {
  const Choice& choice = rule.choice;
  if (rule.end_type == DType::kUint8) return false;
  if (choice.precision == Precision::kFloat || rule.skip_checks) return true;
  const bool calibrated = rule.end_type.has_value();
  if (calibrated && choice.weight_bits == 8) return true;
  switch (code) {
    case OpCode::kFullyConnected:
      return true;
    case OpCode::kConv2D:
      return choice.block_size == 0;
    case OpCode::kEmbeddingLookup:
      return !calibrated;
    case OpCode::kBatchMatmul:
      return choice.block_size == 0 &&
             (choice.precision == Precision::kWeightOnly ||
              (choice.precision == Precision::kDynamic && choice.weight_bits == 8));
    case OpCode::kDepthwiseConv2D:
    case OpCode::kTransposeConv:
      return choice.weight_bits == 8 && choice.block_size == 0;
    default:
      return false;
  }
}

// The text in which a rule's regex is searched.
std::string Scope(const Subgraph& graph, const std::vector<int32_t>& tensors) {
  std::string scope;
  for (const int32_t t : tensors) {
    if (t != kNoTensor && !graph.tensors[t].name.empty()) scope += Cat(graph.tensors[t].name, ";");
  }
  return scope;
}

bool Matches(Rule& rule, std::string_view operation, const std::string& scope) {
  const bool matches = (rule.operation == "*" || rule.operation == operation) && rule.search(scope);
  rule.matched |= matches;
  return matches;
}

bool Matches(Rule& rule, const NamedOperator& op) {
  std::string scope = Scope(op.graph, op.node.outputs);
  if (scope.empty()) scope = Scope(op.graph, op.node.inputs);
  return Matches(rule, op.node.code == OpCode::kCustom ? "CUSTOM_OP" : OpName(op.node), scope);
}

Choice Choose(std::vector<Rule>& rules, const std::vector<NamedOperator>& names) {
  Choice choice{.precision = Precision::kFloat};
  if (std::ranges::any_of(rules, [](const Rule& rule) { return IsInteger(rule.choice.precision); }))
    choice.reason = "no rule of the recipe covers it";
  for (Rule& rule : rules) {
    if (std::ranges::none_of(names, [&](const NamedOperator& op) { return Matches(rule, op); }))
      continue;
    if (rule.operation != "*" || WildcardCovers(rule, names[0].node.code)) choice = rule.choice;
  }
  return choice;
}

absl::StatusOr<std::optional<DType>> EndType(std::vector<Rule>& rules, const Model& model,
                                             std::string_view operation) {
  std::set<std::optional<DType>> types;
  for (const Entry& entry : Entries(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const std::string scope = Scope(graph, operation == "INPUT" ? graph.inputs : graph.outputs);
    std::optional<DType> type;
    for (Rule& rule : rules) {
      if (Matches(rule, operation, scope) && rule.end_type) type = rule.end_type;
    }
    types.insert(type);
  }
  if (types.contains(DType::kFloat32)) types.erase(std::nullopt);
  if (types.size() == 1) return *types.begin();
  return Misuse("it gives the signatures different ", operation, " types; tflq needs one for all");
}

}  // namespace

absl::StatusOr<Request> ReadRuleList(const NamedModel& model, const Json& list) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<Rule> rules, ReadRules(list));
  Request request(model.normalized, {});
  for (const Subgraph& graph : model.normalized.subgraphs) {
    for (const Node& node : graph.nodes)
      request.Set(node.origin, Choose(rules, model.NamesOf(graph, node)));
  }
  TFLQ_ASSIGN_OR_RETURN(request.input_type, EndType(rules, model.normalized, "INPUT"));
  TFLQ_ASSIGN_OR_RETURN(request.output_type, EndType(rules, model.normalized, "OUTPUT"));
  for (const Rule& rule : rules) {
    if (!rule.fitting_algorithm.empty()) request.fitting_algorithm = rule.fitting_algorithm;
    if (rule.matched) continue;
    return Misuse(rule.label, " (operation ", rule.operation, ", regex '", rule.regex,
                  "') matches nothing; ", TypesPresent(model));
  }
  return request;
}

}  // namespace tflq
