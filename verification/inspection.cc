#include "verification/inspection.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/names.h"
#include "graph/query.h"
#include "runtime/registry.h"
#include "verification/json_values.h"
#include "verification/text_block.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Raised only when a field goes away or changes its meaning.
constexpr int kInspectionVersion = 1;

struct Inventory {
  Census census;
  std::map<std::string, Census> by_type;
  std::set<std::string> unsupported;
  // Constants' elements, by the name of their type.
  std::map<std::string, int64_t> constants;
};

Inventory TakeInventory(const Model& model, const RuntimeOptions& options, const Model* lowered) {
  Inventory inventory{TakeCensus(model)};
  for (const OperatorRecord& op : inventory.census.operators) {
    inventory.by_type[op.type].operators.push_back(op);
  }
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (IsConversion(node)) ++inventory.by_type[OpName(node)].conversions;
    }
    for (const Tensor& tensor : graph.tensors) {
      // A sparse tensor's shape is not bounded by its bytes.
      constexpr int64_t kMostCounted = int64_t{1} << 62;
      if (!tensor.is_constant()) continue;
      int64_t& count = inventory.constants[std::string(TypeName(tensor.type))];
      count = std::min(count + tensor.size(), kMostCounted);
    }
  }
  for (const Subgraph& graph : (lowered != nullptr ? *lowered : model).subgraphs) {
    for (const Node& node : graph.nodes) {
      if (FindOp(node, options) == nullptr) inventory.unsupported.insert(OpName(node));
    }
  }
  return inventory;
}

const Shape& OpenShape(const Tensor& tensor) {
  return tensor.shape_signature.empty() ? tensor.shape : tensor.shape_signature;
}

std::string EndText(const Subgraph& graph, const NamedTensor& end) {
  const Tensor& tensor = graph.tensors[end.tensor];
  std::string text =
      Cat("'", end.name, "': ", TypeName(tensor.type), " ", ShapeText(OpenShape(tensor)));
  if (tensor.quant.scale.size() == 1) {
    absl::StrAppendFormat(&text, ", scale %.9g, zero point %d", tensor.quant.affine().scale,
                          tensor.quant.affine().zero_point);
  }
  return tensor.name == end.name ? text : Cat(text, " (tensor ", Quoted(tensor.name), ")");
}

Json EndsJson(const Subgraph& graph, const std::vector<NamedTensor>& ends) {
  Json list = Json::array();
  for (const NamedTensor& end : ends) {
    const Tensor& tensor = graph.tensors[end.tensor];
    const bool affine = tensor.quant.scale.size() == 1;
    list.push_back({{"name", end.name},
                    {"tensor", tensor.name},
                    {"type", TypeName(tensor.type)},
                    {"shape", tensor.shape},
                    {"shape_signature", OpenShape(tensor)},
                    {"scale", affine ? FloatJson(tensor.quant.affine().scale) : Json()},
                    {"zero_point", affine ? Json(tensor.quant.affine().zero_point) : Json()}});
  }
  return list;
}

std::string OutputName(const Subgraph& graph, const Node& node) {
  return node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name;
}

std::string RegionCounts(const Model& model) {
  std::map<std::string, int> counts;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Region& region : graph.regions) ++counts[RegionKindName(region.kind)];
  }
  std::vector<std::string> words;
  for (const auto& [kind, count] : counts) words.push_back(Cat(count, " ", kind));
  return absl::StrJoin(words, ", ");
}

Json OperatorsJson(const Model& model) {
  Json list = Json::array();
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (const Node& node : graph.nodes) {
      const Region* region = node.region < 0 ? nullptr : &graph.regions[node.region];
      list.push_back(
          {{"subgraph", s},
           {"type", OpName(node)},
           {"name", OutputName(graph, node)},
           {"short_name", ShortName(OutputName(graph, node))},
           {"region", region == nullptr ? Json() : Json(ShortName(region->name))},
           {"region_kind", region == nullptr ? Json() : Json(RegionKindName(region->kind))}});
    }
  }
  return list;
}

}  // namespace

std::string RenderInspection(const Model& model, const ModelFileFacts& file,
                             const RuntimeOptions& options, const Model* lowered) {
  const Inventory inventory = TakeInventory(model, options, lowered);
  TextBlock block;
  block.Line(file.path);
  block.Row("size", Cat(ByteCount(file.bytes), ", ", Counted(model.subgraphs.size(), "subgraph")));
  if (!model.description.empty()) block.Row("about", model.description);
  for (const Entry& entry : Entries(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    if (!model.signatures.empty()) block.Row("signature", Cat("'", entry.key, "'"));
    for (const NamedTensor& input : entry.inputs) block.Row("input", EndText(graph, input));
    for (const NamedTensor& output : entry.outputs) block.Row("output", EndText(graph, output));
  }
  block.Row("operators", DescribeCensus(inventory.census));
  for (const auto& [type, census] : inventory.by_type) {
    block.Row("operators", absl::StrFormat("  %-28s %s", type,
                                           census.conversions > 0 ? Cat(census.conversions)
                                                                  : DescribeCensus(census)));
  }
  if (const std::string regions = RegionCounts(model); !regions.empty())
    block.Row("regions", regions);
  for (const auto& [type, count] : inventory.constants) {
    block.Row("constants", Counted(count, type + " value"));
  }
  for (const Metadata& metadata : model.metadata) {
    block.Row("metadata", Cat(Quoted(metadata.name), ": ", ByteCount(metadata.data.size())));
  }
  if (!model.archive.data.empty()) {
    block.Row("metadata", "an appended zip archive: " + ByteCount(model.archive.data.size()));
  }
  if (!inventory.unsupported.empty()) {
    block.Line("warning: tflq has no kernel for " + absl::StrJoin(inventory.unsupported, ", ") +
               ", so it cannot run or calibrate this model" +
               (model.signatures.size() > 1
                    ? ", unless " TFLQ_OPTION(signature) " leaves out those that use them."
                    : "."));
  }
  return block.text();
}

std::string RenderOperatorList(const Model& model) {
  TextBlock block;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    block.Line(Cat("subgraph ", s));
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const std::string region =
          node.region < 0 ? ""
                          : Cat(RegionKindName(graph.regions[node.region].kind), " ", node.region);
      block.Line(absl::StrFormat("  %5d  %-24s %-16s %s", n, OpName(node), region,
                                 Quoted(OutputName(graph, node))));
    }
  }
  return block.text();
}

std::string RenderInspectionJson(const Model& model, const ModelFileFacts& file,
                                 const RuntimeOptions& options, const Model* lowered) {
  const Inventory inventory = TakeInventory(model, options, lowered);
  Json entries = Json::array();
  for (const Entry& entry : Entries(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    entries.push_back({{"signature", entry.key},
                       {"inputs", EndsJson(graph, entry.inputs)},
                       {"outputs", EndsJson(graph, entry.outputs)}});
  }
  Json types = Json::array();
  for (const auto& [type, census] : inventory.by_type) {
    types.push_back({{"type", type}, {"count", census.conversions + census.operators.size()}});
  }
  Json metadata = Json::array();
  for (const Metadata& item : model.metadata) {
    metadata.push_back({{"name", item.name}, {"bytes", item.data.size()}});
  }
  return JsonText({{"version", kInspectionVersion},
                   {"model", FileJson(file)},
                   {"description", model.description},
                   {"subgraphs", model.subgraphs.size()},
                   {"entries", entries},
                   {"operator_counts", CensusJson(inventory.census)},
                   {"operator_types", types},
                   {"operators", OperatorsJson(model)},
                   {"unsupported_operators", inventory.unsupported},
                   {"constant_values", inventory.constants},
                   {"metadata", metadata},
                   {"archive_bytes", model.archive.data.size()}});
}

}  // namespace tflq
