#include "schema/linked_model.h"

#include <algorithm>

#include "graph/query.h"
#include "schema/model_file.h"

namespace tflq {
namespace {

constexpr std::string_view kHelperRoles[] = {"embedder", "per_layer_embedder", "aux"};
// An entry of metadata that marks a linked model. It holds the executor's settings.
constexpr std::string_view kLinkMark = "tflq: linked";
// What a conversion writes anew holds for all of the models.
constexpr std::string_view kCommonMetadata = "min_runtime_version";

void AppendHelper(Model helper, const std::string& role, Model& model) {
  const auto first = static_cast<int32_t>(model.subgraphs.size());
  for (Subgraph& graph : helper.subgraphs) {
    for (Node& node : graph.nodes) {
      std::vector<int32_t> called = CalledSubgraphs(node);
      for (int32_t& callee : called) callee += first;
      if (!called.empty()) SetCalledSubgraphs(node, called);
    }
    model.subgraphs.push_back(std::move(graph));
  }
  for (Signature& signature : helper.signatures) {
    signature.key.insert(0, role + "/");
    signature.subgraph += first;
    model.signatures.push_back(std::move(signature));
  }
  for (Metadata& entry : helper.metadata) {
    if (entry.name != kCommonMetadata)
      model.metadata.push_back({Cat(role, "/", entry.name), std::move(entry.data)});
  }
}

// Copies the subgraphs that the part's signatures reach, in their old order.
void CopyReachedSubgraphs(const Model& model, Model& part) {
  std::map<int32_t, int32_t> places;
  std::vector<int32_t> open;
  for (const Signature& signature : part.signatures) open.push_back(signature.subgraph);
  while (!open.empty()) {
    const int32_t next = open.back();
    open.pop_back();
    if (!places.emplace(next, 0).second) continue;
    for (const Node& node : model.subgraphs[next].nodes)
      std::ranges::copy(CalledSubgraphs(node), std::back_inserter(open));
  }
  for (auto& [old, place] : places) {
    place = static_cast<int32_t>(part.subgraphs.size());
    part.subgraphs.push_back(model.subgraphs[old]);
  }
  for (Signature& signature : part.signatures) signature.subgraph = places[signature.subgraph];
  for (Subgraph& graph : part.subgraphs) {
    for (Node& node : graph.nodes) {
      std::vector<int32_t> called = CalledSubgraphs(node);
      for (int32_t& callee : called) callee = places[callee];
      if (!called.empty()) SetCalledSubgraphs(node, called);
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<size_t>> LinkedSections(const std::vector<Section>& sections) {
  const auto main = std::ranges::max_element(sections, {}, [](const Section& section) {
    const bool decodes = section.role == "prefill_decode";
    return std::tuple(section.type == SectionType::kModel, decodes, section.content.size());
  });
  TFLQ_ENSURE(main != sections.end() && main->type == SectionType::kModel,
              "it is a .litertlm without a TensorFlow Lite model in it");
  std::vector<size_t> places = {static_cast<size_t>(main - sections.begin())};
  for (const std::string_view role : kHelperRoles) {
    const auto helper = std::ranges::find(sections, role, &Section::role);
    if (helper != sections.end() && helper != main) places.push_back(helper - sections.begin());
  }
  return places;
}

absl::StatusOr<Model> ReadLinkedModel(const Bytes& container, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(container));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> places, LinkedSections(sections));
  Model model;
  for (const size_t place : places) {
    const std::string& role = sections[place].role;
    absl::StatusOr<Model> part = ReadModel(sections[place].content, limits);
    TFLQ_RETURN_IF_ERROR(Annotate(part.status(), Cat("model '", role, "'")));
    if (part->signatures.empty() && places.size() > 1) {
      const Entry lone = Entries(*part)[0];
      part->signatures.push_back({"serving_default", 0, lone.inputs, lone.outputs});
    }
    if (place == places[0]) {
      model = *std::move(part);
    } else if (part->external_buffers.empty()) {
      AppendHelper(*std::move(part), role, model);
    } else {
      return Unsupported("model '", role, "' keeps its weights outside; export it with them");
    }
  }
  const auto settings = std::ranges::find(sections, SectionType::kExecutorSettings, &Section::type);
  model.metadata.push_back(
      {std::string(kLinkMark), settings != sections.end() ? settings->content : Bytes()});
  TFLQ_RETURN_IF_ERROR(ExecutorSettingsOf(model).status());
  return model;
}

bool IsLinked(const Model& model) {
  return std::ranges::count(model.metadata, kLinkMark, &Metadata::name) > 0;
}

std::string_view HelperRole(const Model& model, std::string_view key) {
  const auto* role = std::ranges::find(kHelperRoles, key.substr(0, key.find('/')));
  return role != std::end(kHelperRoles) && *role != key && IsLinked(model) ? *role : "";
}

absl::StatusOr<ExecutorSettings> ExecutorSettingsOf(const Model& model) {
  const auto mark = std::ranges::find(model.metadata, kLinkMark, &Metadata::name);
  if (mark == model.metadata.end()) return ExecutorSettings();
  return ReadExecutorSettings(mark->data.span());
}

std::map<std::string, Model> Unlink(const Model& model) {
  std::map<std::string, Model> parts;
  Model& main = parts[""] = model;
  std::erase_if(main.metadata, [&](const Metadata& entry) {
    return entry.name == kLinkMark || !HelperRole(model, entry.name).empty();
  });
  for (Signature signature : model.signatures) {
    const std::string role(HelperRole(model, signature.key));
    if (role.empty()) continue;
    std::erase_if(main.signatures, [&](const Signature& own) { return own.key == signature.key; });
    signature.key.erase(0, role.size() + 1);
    parts[role].signatures.push_back(std::move(signature));
  }
  if (parts.size() == 1) return parts;
  main.subgraphs.clear();
  for (auto& [role, part] : parts) {
    CopyReachedSubgraphs(model, part);
    if (role.empty()) continue;
    part.description = model.description;
    for (const auto& [name, data] : model.metadata) {
      if (name == kCommonMetadata) part.metadata.push_back({name, data});
      if (HelperRole(model, name) == role)
        part.metadata.push_back({name.substr(role.size() + 1), data});
    }
  }
  return parts;
}

}  // namespace tflq
