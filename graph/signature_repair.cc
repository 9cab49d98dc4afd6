#include "graph/signature_repair.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "graph/edit.h"

namespace tflq {
namespace {

bool HasTensor(const Subgraph& graph, int32_t index) {
  return index >= 0 && index < std::ssize(graph.tensors);
}

std::set<int32_t> TensorsWithValues(const Subgraph& graph) {
  std::set<int32_t> found(graph.inputs.begin(), graph.inputs.end());
  for (const Node& node : graph.nodes) found.insert(node.outputs.begin(), node.outputs.end());
  for (int32_t t = 0; t < std::ssize(graph.tensors); ++t) {
    if (graph.tensors[t].is_constant()) found.insert(t);
  }
  return found;
}

// Repairs the inputs or the outputs of one signature.
class EndRepair {
 public:
  EndRepair(Subgraph& graph, Signature& signature, bool are_outputs, SignatureRepair& repair)
      : graph_(graph),
        are_outputs_(are_outputs),
        ends_(are_outputs ? graph.outputs : graph.inputs),
        named_(are_outputs ? signature.outputs : signature.inputs),
        repair_(repair),
        unnamed_(ends_.begin(), ends_.end()) {}

  void Run() {
    const std::set<int32_t> ends = unnamed_;
    std::vector<NamedTensor> strays;
    for (NamedTensor& end : std::exchange(named_, {})) {
      // An output may have two names, and an input may not.
      const bool is_end =
          unnamed_.erase(end.tensor) > 0 || (are_outputs_ && ends.contains(end.tensor));
      (is_end ? named_ : strays).push_back(std::move(end));
    }
    if (are_outputs_ && strays.empty()) return;
    with_values_ = TensorsWithValues(graph_);
    bool all_moved = true;
    for (const NamedTensor& stray : strays) all_moved &= Place(stray, strays.size() == 1);
    // A signature may leave outputs out, but one that is known to be stale does not mean to.
    if (are_outputs_ && all_moved) return;
    for (const int32_t tensor : unnamed_) {
      named_.push_back({graph_.tensors[tensor].name, tensor});
      Warn(Cat("has no name for its ", side(), " '", named_.back().name, "'"));
    }
  }

 private:
  const char* side() const { return are_outputs_ ? "output" : "input"; }

  void Warn(const std::string& text) {
    repair_.warnings.push_back(Cat("Signature '", repair_.stated.key, "' ", text, "."));
  }

  // Returns whether the name was moved to one of the subgraph's ends.
  bool Place(const NamedTensor& stray, bool is_only_stray) {
    const bool has_value =
        are_outputs_ && with_values_.contains(stray.tensor) && HasTensor(graph_, stray.tensor);
    auto meant =
        std::ranges::find(unnamed_, stray.name, [&](int32_t t) { return graph_.tensors[t].name; });
    if (is_only_stray && unnamed_.size() == 1 && !has_value) meant = unnamed_.begin();
    const std::string fault =
        Cat("gives the name '", stray.name, "' to a tensor that is no ", side(), " of the model");
    if (meant != unnamed_.end()) {
      Warn(Cat(fault, ". It now stands for the ", side(), " '", graph_.tensors[*meant].name, "'"));
      named_.push_back({stray.name, *meant});
      unnamed_.erase(meant);
      return true;
    }
    if (has_value) {
      Warn(Cat(fault,
               ". It keeps that meaning, but a runtime need not keep such a tensor's values"));
      if (std::ranges::count(ends_, stray.tensor) == 0) ends_.push_back(stray.tensor);
      named_.push_back(stray);
    } else {
      Warn(Cat(fault, ". The name is kept, and has no effect"));
    }
    return false;
  }

  Subgraph& graph_;
  bool are_outputs_;
  std::vector<int32_t>& ends_;
  std::vector<NamedTensor>& named_;
  SignatureRepair& repair_;
  std::set<int32_t> unnamed_;
  std::set<int32_t> with_values_;
};

std::vector<NamedTensor> RestoredEnds(const std::vector<NamedTensor>& stated,
                                      const std::vector<NamedTensor>& repaired, Subgraph& graph) {
  std::vector<NamedTensor> restored;
  for (const NamedTensor& end : stated) {
    auto kept = std::ranges::find(repaired, end.name, &NamedTensor::name);
    if (kept == repaired.end()) {
      // It may be the second name of an input.
      const std::string& first = std::ranges::find(stated, end.tensor, &NamedTensor::tensor)->name;
      kept = std::ranges::find(repaired, first, &NamedTensor::name);
    }
    restored.push_back(
        {end.name, kept != repaired.end()
                       ? kept->tensor
                       : AddTensor(graph, {.name = end.name, .shape = {1}, .has_rank = true})});
  }
  return restored;
}

}  // namespace

std::vector<SignatureRepair> RepairSignatures(Model& model) {
  std::vector<SignatureRepair> repairs;
  std::vector<size_t> output_counts;
  for (const Subgraph& graph : model.subgraphs) output_counts.push_back(graph.outputs.size());
  for (Signature& signature : model.signatures) {
    // Validation reports these faults.
    if (signature.subgraph < 0 || signature.subgraph >= std::ssize(model.subgraphs)) continue;
    Subgraph& graph = model.subgraphs[signature.subgraph];
    const auto exists = [&](int32_t tensor) { return HasTensor(graph, tensor); };
    if (!std::ranges::all_of(graph.inputs, exists) || !std::ranges::all_of(graph.outputs, exists))
      continue;
    SignatureRepair repair = {signature, output_counts[signature.subgraph]};
    for (const bool are_outputs : {false, true})
      EndRepair(graph, signature, are_outputs, repair).Run();
    if (!repair.warnings.empty()) repairs.push_back(std::move(repair));
  }
  return repairs;
}

void RestoreSignatures(const std::vector<SignatureRepair>& repairs, Model& model) {
  for (const SignatureRepair& repair : repairs) {
    const auto signature = std::ranges::find(model.signatures, repair.stated.key, &Signature::key);
    if (signature == model.signatures.end()) continue;
    Subgraph& graph = model.subgraphs[signature->subgraph];
    signature->inputs = RestoredEnds(repair.stated.inputs, signature->inputs, graph);
    signature->outputs = RestoredEnds(repair.stated.outputs, signature->outputs, graph);
    graph.outputs.resize(repair.subgraph_outputs);
  }
}

}  // namespace tflq
