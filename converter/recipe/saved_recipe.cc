#include <algorithm>
#include <compare>
#include <map>

#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "graph/query.h"

namespace tflq {
namespace {

constexpr std::string_view kFormat = "tflq-recipe";
constexpr int kVersion = 1;
constexpr DType kEndTypes[] = {DType::kFloat32, DType::kInt8, DType::kUint8, DType::kInt16};

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string Quote(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

// How a recipe names a node. Unlike an index, it outlasts changes elsewhere in the graph.
struct Address {
  int32_t subgraph = 0;
  // Both quoted, so that names compare as they are written.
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
    Address address{subgraph, Quote(OpName(node)),
                    Quote(node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name)};
    address.occurrence = seen[address]++;
    addresses.push_back(std::move(address));
  }
  return addresses;
}

std::string AddressText(const Address& address) {
  std::string text = Cat("{\"type\": ", address.type, ", \"output\": ", address.output);
  if (address.subgraph != 0) text += Cat(", \"subgraph\": ", address.subgraph);
  if (address.occurrence != 0) text += Cat(", \"occurrence\": ", address.occurrence);
  return text + "}";
}

// The fields of an object, without those that have their usual value.
std::string ChoiceText(const Choice& choice) {
  std::string text = Cat("\"precision\": \"", PrecisionName(choice.precision), "\"");
  if (choice.weight_bits != 8) text += Cat(", \"weight_bits\": ", choice.weight_bits);
  if (!choice.per_channel) text += ", \"per_channel\": false";
  if (choice.block_size != 0) text += Cat(", \"block_size\": ", choice.block_size);
  if (choice.min_weight_elements != 0) {
    text += Cat(", \"min_weight_elements\": ", choice.min_weight_elements);
  }
  if (choice.symmetric_activations) text += ", \"symmetric_activations\": true";
  return text;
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
                .symmetric_activations = fields.Bool("symmetric_activations", false)};
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  TFLQ_RETURN_IF_ERROR(CheckWeights(choice));
  if (choice.precision != Precision::kInt8) choice.reason = "the recipe";
  return choice;
}

std::optional<DType> ReadEndType(JsonFields& fields, const std::string& key) {
  if (fields.Find(key) == nullptr) return std::nullopt;
  std::vector<std::string_view> names;
  for (const DType type : kEndTypes) names.push_back(TypeName(type));
  return kEndTypes[fields.OneOf(key, names)];
}

absl::Status ApplyException(const Json& json, const std::map<Address, Choice*>& nodes) {
  JsonFields fields(json);
  fields.Require({"operators"});
  const std::span<const Json> operators = fields.List("operators");
  TFLQ_ASSIGN_OR_RETURN(Choice choice, ReadChoice(fields));
  choice.reason = "the recipe";
  for (const Json& entry : operators) {
    JsonFields named(entry);
    named.Require({"type", "output"});
    const Address address{named.Count("subgraph", 0), Quote(named.Text("type")),
                          Quote(named.Text("output")), named.Count("occurrence", 0)};
    TFLQ_RETURN_IF_ERROR(named.Finish());
    const auto found = nodes.find(address);
    if (found == nodes.end()) {
      return Misuse(AddressText(address), " matches nothing; the recipe may be for another model");
    }
    *found->second = choice;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Request> ReadSavedRecipe(const Model& model, const Json& recipe) {
  JsonFields fields(recipe);
  if (fields.Text("format") != kFormat) {
    return Misuse("it is neither a list of rules nor an object with \"format\": \"", kFormat, "\"");
  }
  if (const int version = fields.Count("version", kVersion); version != kVersion) {
    return Misuse("it has format version ", version, ", and this tflq reads version ", kVersion);
  }
  fields.Require({"version", "default"});
  Request request{.input_type = ReadEndType(fields, "input_type"),
                  .output_type = ReadEndType(fields, "output_type")};
  const std::span<const Json> exceptions = fields.List("exceptions");
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  JsonFields usual_fields(*fields.Find("default"));
  const absl::StatusOr<Choice> usual = ReadChoice(usual_fields);
  TFLQ_RETURN_IF_ERROR(Annotate(usual.status(), "default"));
  request.choices = SameForAll(model, *usual);

  std::map<Address, Choice*> nodes;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    Choice* choice = request.choices[s].data();
    for (Address& address : AddressesOf(model, s)) nodes[std::move(address)] = choice++;
  }
  for (size_t i = 0; i < exceptions.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(Annotate(ApplyException(exceptions[i], nodes), Cat("exception ", i + 1)));
  }
  return request;
}

std::string SaveRecipe(const Model& normalized, const Request& request) {
  std::map<std::string, std::vector<Address>> groups;
  for (int32_t s = 0; s < normalized.subgraphs.size(); ++s) {
    const Choice* choice = request.choices[s].data();
    for (Address& address : AddressesOf(normalized, s)) {
      groups[ChoiceText(*choice++)].push_back(std::move(address));
    }
  }
  const auto largest =
      std::ranges::max_element(groups, {}, [](const auto& group) { return group.second.size(); });
  const std::string usual = groups.empty() ? ChoiceText({}) : groups.extract(largest).key();

  std::string text = Cat("{\n  \"format\": \"", kFormat, "\",\n  \"version\": ", kVersion, ",\n");
  const auto add_end = [&](std::string_view key, std::optional<DType> type) {
    if (type) text += Cat("  \"", key, "\": \"", TypeName(*type), "\",\n");
  };
  add_end("input_type", request.input_type);
  add_end("output_type", request.output_type);
  text += Cat("  \"default\": {", usual, "},\n  \"exceptions\": [");
  const auto add_line = [&](std::string_view indent, const std::string& item) {
    text += Cat(text.back() == '[' ? "\n" : ",\n", indent, item);
  };
  for (const auto& [choice, addresses] : groups) {
    add_line("    ", Cat("{", choice, ", \"operators\": ["));
    for (const Address& address : addresses) add_line("      ", AddressText(address));
    text += "\n    ]}";
  }
  return text + (groups.empty() ? "]\n}\n" : "\n  ]\n}\n");
}

}  // namespace tflq
