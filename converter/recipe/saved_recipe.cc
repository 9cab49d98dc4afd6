#include <algorithm>
#include <compare>
#include <map>

#include "calibration/statistics_v1.h"
#include "converter/recipe/formats.h"
#include "converter/recipe/selection.h"
#include "graph/query.h"

namespace tflq {
namespace {

constexpr std::string_view kFormat = "tflq-recipe";
// Version 1 names the nodes of the normalized model. Version 2 names origins.
constexpr int kVersion = 2;
constexpr DType kEndTypes[] = {DType::kFloat32, DType::kInt8, DType::kUint8, DType::kInt16};

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string Quote(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

// How a recipe names an operator. Unlike an index, it outlasts changes elsewhere in the model.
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

std::string AddressText(const Address& address, const std::string& step) {
  std::string text = Cat("{\"type\": ", address.type, ", \"output\": ", address.output);
  if (address.subgraph != 0) text += Cat(", \"subgraph\": ", address.subgraph);
  if (address.occurrence != 0) text += Cat(", \"occurrence\": ", address.occurrence);
  if (!step.empty()) text += Cat(", \"step\": ", Quote(step));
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
    choice.reason = "the recipe";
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
    Address address{fields.Count("subgraph", 0), Quote(fields.Text("type")), Quote(output),
                    fields.Count("occurrence", 0)};
    const std::string step = version_ > 1 ? fields.Text("step") : "";
    TFLQ_RETURN_IF_ERROR(fields.Finish());
    if (origins_.contains(address)) {
      named_[origins_.at(address).Step(step)] = choice;
      return absl::OkStatus();
    }
    // Roots of one value differed only in their numbers, so the choice goes to all of them.
    Address root = {address.subgraph, address.type, Quote(WithoutRootNumber(output))};
    for (; version_ == 1 && root.output != address.output && origins_.contains(root);
         ++root.occurrence) {
      named_[origins_.at(root)] = choice;
    }
    if (root.occurrence > 0) return absl::OkStatus();
    return Misuse(AddressText(address, step),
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
  fields.Require({"version", "default"});
  const std::optional<DType> input_type = ReadEndType(fields, "input_type");
  const std::optional<DType> output_type = ReadEndType(fields, "output_type");
  const std::span<const Json> exceptions = fields.List("exceptions");
  TFLQ_RETURN_IF_ERROR(fields.Finish());
  JsonFields usual_fields(*fields.Find("default"));
  const absl::StatusOr<Choice> usual = ReadChoice(usual_fields);
  TFLQ_RETURN_IF_ERROR(Annotate(usual.status(), "default"));
  Request request(model.normalized, *usual);
  request.input_type = input_type;
  request.output_type = output_type;

  ExceptionReader reader(model, version);
  for (size_t i = 0; i < exceptions.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(Annotate(reader.Read(exceptions[i]), Cat("exception ", i + 1)));
  }
  reader.ApplyTo(request);
  return request;
}

std::string SaveRecipe(const Model& original, const Request& request) {
  std::map<Origin, std::string> texts;
  std::map<std::string, int> counts;
  for (const auto& [origin, choice] : request.All()) ++counts[texts[origin] = ChoiceText(choice)];
  const auto commonest =
      std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; });
  const std::string usual = counts.empty() ? ChoiceText({}) : commonest->first;
  const auto inherited = [&](Origin origin) -> const std::string& {
    while (!origin.step.empty()) {
      if (const auto found = texts.find(origin = origin.Parent()); found != texts.end())
        return found->second;
    }
    return usual;
  };

  std::vector<std::vector<Address>> addresses;
  for (int32_t s = 0; s < original.subgraphs.size(); ++s)
    addresses.push_back(AddressesOf(original, s));
  std::map<std::string, std::vector<std::string>> groups;
  for (const auto& [origin, choice] : texts) {
    if (choice == inherited(origin)) continue;
    groups[choice].push_back(AddressText(addresses[origin.subgraph][origin.index], origin.step));
  }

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
  for (const auto& [choice, operators] : groups) {
    add_line("    ", Cat("{", choice, ", \"operators\": ["));
    for (const std::string& address : operators) add_line("      ", address);
    text += "\n    ]}";
  }
  return text + (groups.empty() ? "]\n}\n" : "\n  ]\n}\n");
}

}  // namespace tflq
