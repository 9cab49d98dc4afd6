#include <algorithm>
#include <compare>
#include <map>

#include "calibration/statistics_v1.h"
#include "converter/core/roles.h"
#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "graph/query.h"

namespace tflq {
namespace {

constexpr std::string_view kFormat = "tflq-recipe";
// Version 1 names the nodes of the normalized model. Version 2 names origins.
constexpr int kVersion = 2;
constexpr DType kEndTypes[] = {DType::kFloat32, DType::kInt8, DType::kUint8, DType::kInt16};

// A name as it reads back from JSON, where bytes that are not UTF-8 become U+FFFD.
std::string AsWritten(const std::string& name) {
  return Json::parse(Json(name).dump(-1, ' ', false, Json::error_handler_t::replace));
}

// How a recipe names an operator. Unlike an index, it outlasts changes elsewhere in the model.
struct Address {
  int32_t subgraph = 0;
  // Both as they read back from JSON.
  std::string type;
  std::string output;
  // How many earlier nodes have the three fields above.
  int32_t occurrence = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  friend auto operator<=>(const Address&, const Address&) = default;
};

std::vector<Address> AddressesOf(const Model& model, int32_t subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  std::map<Address, int32_t> seen;
  std::vector<Address> addresses;
  for (const Node& node : graph.nodes) {
    Address address{subgraph, AsWritten(OpName(node)),
                    AsWritten(node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name)};
    address.occurrence = seen[address]++;
    addresses.push_back(std::move(address));
  }
  return addresses;
}

Json AddressJson(const Address& address, const std::string& step) {
  Json json = {{"type", address.type}, {"output", address.output}};
  if (address.subgraph != 0) json["subgraph"] = address.subgraph;
  if (address.occurrence != 0) json["occurrence"] = address.occurrence;
  if (!step.empty()) json["step"] = AsWritten(step);
  return json;
}

// Leaves out the fields that have their usual value.
Json ChoiceJson(const Choice& choice) {
  Json json = {{"precision", PrecisionName(choice.precision)}};
  if (choice.weight_bits != 8) json["weight_bits"] = choice.weight_bits;
  if (!choice.per_channel) json["per_channel"] = false;
  if (choice.block_size != 0) json["block_size"] = choice.block_size;
  if (choice.min_weight_elements != 0) json["min_weight_elements"] = choice.min_weight_elements;
  if (choice.symmetric_activations) json["symmetric_activations"] = true;
  if (choice.forced_rotation != 0) json["forced_rotation"] = choice.forced_rotation;
  return json;
}

absl::StatusOr<Choice> ReadChoice(JsonFields& fields) {
  std::vector<std::string_view> precisions;
  for (int i = 0; i <= static_cast<int>(Precision::kUntouched); ++i) {
    precisions.push_back(PrecisionName(static_cast<Precision>(i)));
  }
  fields.Require({"precision"});
  Choice choice{.precision = static_cast<Precision>(fields.OneOf("precision", precisions)),
                .weight_bits = fields.Count("weight_bits", 8),
                .per_channel = fields.Bool("per_channel", true),
                .block_size = fields.Count("block_size", 0),
                .min_weight_elements = fields.Count("min_weight_elements", 0),
                .symmetric_activations = fields.Bool("symmetric_activations", false),
                .forced_rotation = fields.Count("forced_rotation", 0)};
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  TFLQ_RETURN_IF_ERROR(CheckWeights(choice));
  if (choice.precision != Precision::kInt8) choice.reason = kRecipeReason;
  return choice;
}

std::optional<DType> ReadEndType(JsonFields& fields, const std::string& key) {
  if (fields.Find(key) == nullptr) return std::nullopt;
  std::vector<std::string_view> names;
  for (const DType type : kEndTypes) names.push_back(TypeName(type));
  return kEndTypes[fields.OneOf(key, names)];
}

// Turns the addresses of a recipe's exceptions into changes of a request.
class ExceptionReader {
 public:
  ExceptionReader(const NamedModel& model, int version) : version_(version) {
    const Model& named = version == 1 ? model.normalized : model.original;
    for (int32_t s = 0; s < named.subgraphs.size(); ++s) {
      int32_t n = 0;
      for (Address& address : AddressesOf(named, s)) {
        origins_[std::move(address)] =
            version == 1 ? named.subgraphs[s].nodes[n].origin : Origin{s, n};
        ++n;
      }
    }
    for (const Subgraph& graph : model.normalized.subgraphs) {
      for (const Node& node : graph.nodes) {
        holders_.emplace(node.origin, node.origin);
        for (const Origin& origin : node.absorbed) holders_.emplace(origin, node.origin);
      }
    }
  }

  absl::Status Read(const Json& json) {
    JsonFields fields(json);
    fields.Require({"operators"});
    const std::span<const Json> operators = fields.List("operators");
    TFLQ_ASSIGN_OR_RETURN(Choice choice, ReadChoice(fields));
    choice.reason = kRecipeReason;
    for (const Json& entry : operators) TFLQ_RETURN_IF_ERROR(ReadOperator(entry, choice));
    return absl::OkStatus();
  }

  // An operator's choice covers its steps. Those sort after it, so their own choices win.
  void ApplyTo(Request& request) const {
    for (const auto& [origin, choice] : named_) {
      bool held = false;
      for (auto holder = holders_.lower_bound(origin);
           version_ > 1 && holder != holders_.end() && holder->first.index == origin.index &&
           holder->first.subgraph == origin.subgraph;
           ++holder) {
        if (!holder->first.IsWithin(origin)) continue;
        request.Set(holder->second, choice);
        held = true;
      }
      if (!held) request.Set(origin, choice);
    }
  }

 private:
  absl::Status ReadOperator(const Json& entry, const Choice& choice) {
    JsonFields fields(entry);
    fields.Require({"type", "output"});
    const std::string output = fields.Text("output");
    Address address{fields.Count("subgraph", 0), AsWritten(fields.Text("type")), AsWritten(output),
                    fields.Count("occurrence", 0)};
    const std::string step = version_ > 1 ? fields.Text("step") : "";
    TFLQ_RETURN_IF_ERROR(fields.Finish());
    if (origins_.contains(address)) {
      named_[origins_.at(address).Step(step)] = choice;
      return absl::OkStatus();
    }
    // Roots of one value differed only in their numbers, so the choice goes to all of them.
    Address root = {address.subgraph, address.type, AsWritten(WithoutRootNumber(output))};
    for (; version_ == 1 && root.output != address.output && origins_.contains(root);
         ++root.occurrence) {
      named_[origins_.at(root)] = choice;
    }
    if (root.occurrence > 0) return absl::OkStatus();
    return Misuse(AddressJson(address, step).dump(),
                  " matches nothing; the recipe may be for another model");
  }

  int version_;
  std::map<Address, Origin> origins_;
  // From the origins that normalized nodes have or have absorbed, to those nodes.
  std::multimap<Origin, Origin> holders_;
  std::map<Origin, Choice> named_;
};

}  // namespace

absl::StatusOr<Request> ReadSavedRecipe(const NamedModel& model, const Json& recipe) {
  JsonFields fields(recipe);
  if (fields.Text("format") != kFormat) {
    return Misuse("it is neither a list of rules nor an object with \"format\": \"", kFormat, "\"");
  }
  const int version = fields.Count("version", kVersion);
  if (version < 1 || version > kVersion) {
    return Misuse("it has format version ", version, ", and this tflq reads versions 1 to ",
                  kVersion);
  }
  if (version == 1 && model.normalized.signatures.size() < model.original.signatures.size()) {
    return Misuse(
        "version 1 numbers the subgraphs of the whole model, so it does not go with " TFLQ_OPTION(
            signature) ". Renew it first: convert the whole model with " TFLQ_OPTION(save_recipe));
  }
  fields.Require({"version", "default"});
  const std::optional<DType> input_type = ReadEndType(fields, "input_type");
  const std::optional<DType> output_type = ReadEndType(fields, "output_type");
  const bool integer_tables = fields.Bool("integer_tables", false);
  const std::span<const Json> exceptions = fields.List("exceptions");
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  JsonFields usual_fields(*fields.Find("default"));
  const absl::StatusOr<Choice> usual = ReadChoice(usual_fields);
  TFLQ_RETURN_IF_ERROR(Annotate(usual.status(), "default"));
  Request request(model.normalized, *usual);
  request.input_type = input_type;
  request.output_type = output_type;
  request.integer_tables = integer_tables;

  ExceptionReader reader(model, version);
  for (size_t i = 0; i < exceptions.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(Annotate(reader.Read(exceptions[i]), Cat("exception ", i + 1)));
  }
  reader.ApplyTo(request);
  return request;
}

std::string SaveRecipe(const Model& original, const Request& request) {
  std::map<Origin, Json> choices;
  std::map<Json, int> counts;
  for (const auto& [origin, choice] : request.All()) ++counts[choices[origin] = ChoiceJson(choice)];
  const auto commonest =
      std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; });
  const Json usual = counts.empty() ? ChoiceJson({}) : commonest->first;
  const auto inherited = [&](Origin origin) -> const Json& {
    while (!origin.step.empty()) {
      if (const auto found = choices.find(origin = origin.Parent()); found != choices.end())
        return found->second;
    }
    return usual;
  };

  std::vector<std::vector<Address>> addresses;
  for (int32_t s = 0; s < original.subgraphs.size(); ++s)
    addresses.push_back(AddressesOf(original, s));
  std::map<Json, Json> groups;
  for (const auto& [origin, choice] : choices) {
    if (choice == inherited(origin)) continue;
    groups[choice].push_back(AddressJson(addresses[origin.subgraph][origin.index], origin.step));
  }

  Json recipe = {{"format", kFormat},
                 {"version", kVersion},
                 {"default", usual},
                 {"exceptions", Json::array()}};
  const auto has_float_activations = [](const auto& item) {
    return !IsInteger(item.second.precision) && item.second.precision != Precision::kFloat;
  };
  if (request.integer_tables && std::ranges::any_of(request.All(), has_float_activations))
    recipe["integer_tables"] = true;
  if (request.input_type) recipe["input_type"] = TypeName(*request.input_type);
  if (request.output_type) recipe["output_type"] = TypeName(*request.output_type);
  for (auto& [choice, operators] : groups) {
    recipe["exceptions"].emplace_back(choice)["operators"] = std::move(operators);
  }
  return recipe.dump(2) + "\n";
}

}  // namespace tflq
