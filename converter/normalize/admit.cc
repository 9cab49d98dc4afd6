#include "converter/normalize/admit.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "converter/normalize/normalize.h"
#include "converter/normalize/passes.h"
#include "graph/query.h"
#include "graph/validate.h"
#include "runtime/program.h"
#include "runtime/registry.h"
#include "schema/linked_model.h"

namespace tflq {
namespace {

// Runtimes prepare and call subgraph 0 unless they are told otherwise.
void MakePrimary(Model& model, int32_t subgraph) {
  const auto swapped = [&](int32_t s) { return s == 0 ? subgraph : s == subgraph ? 0 : s; };
  std::swap(model.subgraphs[0], model.subgraphs[subgraph]);
  for (Signature& signature : model.signatures) signature.subgraph = swapped(signature.subgraph);
  for (Subgraph& graph : model.subgraphs) {
    for (Node& node : graph.nodes) {
      std::vector<int32_t> called = CalledSubgraphs(node);
      std::ranges::transform(called, called.begin(), swapped);
      SetCalledSubgraphs(node, called);
    }
  }
  // It describes the inputs and outputs of the former subgraph 0.
  std::erase_if(model.metadata, [](const Metadata& m) { return m.name == "TFLITE_METADATA"; });
}

// Returns how many signatures were dropped.
RewriteCount DropOtherSignatures(Model& model, std::span<const std::string> kept) {
  if (kept.empty()) return 0;
  std::vector<std::string> keys;
  for (const std::string& name : kept) {
    const absl::StatusOr<Entry> entry = FindEntry(model, name);
    TFLQ_RETURN_IF_ERROR(Annotate(entry.status(), TFLQ_OPTION(signature)));
    keys.push_back(entry->key);
  }
  const size_t dropped = std::erase_if(model.signatures, [&](const Signature& signature) {
    return std::ranges::count(keys, signature.key) == 0 && HelperRole(model, signature.key).empty();
  });
  if (dropped == 0) return 0;
  if (std::ranges::count(model.signatures, 0, &Signature::subgraph) == 0)
    MakePrimary(model, model.signatures[0].subgraph);
  RemoveUnreachableSubgraphs(model);
  return static_cast<int64_t>(dropped);
}

// The signatures that would pass CheckOps alone, quoted.
std::vector<std::string> RunnableSignatures(const Model& model, const RuntimeOptions& runtime) {
  // Each costs a copy of the graph. A longer list would not be read either.
  constexpr size_t kMostTried = 32;
  std::vector<std::string> keys;
  for (size_t i = 0; i < std::min(model.signatures.size(), kMostTried); ++i) {
    const std::string& key = model.signatures[i].key;
    Model alone = model;
    if (DropOtherSignatures(alone, {&key, 1}).ok() && CheckOps(alone, runtime).ok())
      keys.push_back(Cat("'", key, "'"));
  }
  return keys;
}

absl::Status RefuseUnknownOperators(const Model& model, const RuntimeOptions& runtime) {
  absl::Status status = CheckOps(model, runtime);
  if (!absl::IsUnimplemented(status)) return status;
  const std::vector<std::string> runnable = RunnableSignatures(model, runtime);
  if (runnable.empty()) return status;
  return Unsupported(std::string(status.message()),
                     ". Or keep only signatures that do not need them, with " TFLQ_OPTION(
                         signature) ": those are ",
                     absl::StrJoin(runnable, ", "));
}

}  // namespace

RewriteCount KeepSignatures(Model& model, RewriteContext& context) {
  MarkOrigins(model);
  TFLQ_ASSIGN_OR_RETURN(const int64_t dropped, DropOtherSignatures(model, context.signatures));
  context.dropped_signatures = dropped > 0;
  return dropped;
}

RewriteCount Admit(Model& model, RewriteContext& context) {
  TFLQ_RETURN_IF_ERROR(RefuseUnknownOperators(model, context.runtime));
  TFLQ_RETURN_IF_ERROR(RefuseUnreadableConstants(model));
  return RemoveUnreachableSubgraphs(model);
}

absl::StatusOr<Model> RunnableModel(Model model, std::span<const std::string> signatures,
                                    const RuntimeOptions& runtime) {
  RewriteContext context = {.runtime = runtime, .signatures = signatures};
  TFLQ_RETURN_IF_ERROR(KeepSignatures(model, context).status());
  TFLQ_ASSIGN_OR_RETURN(const int64_t lowered, LowerTensorLists(model, context));
  if (lowered > 0) TFLQ_RETURN_IF_ERROR(Validate(model, runtime.limits));
  TFLQ_RETURN_IF_ERROR(RefuseUnknownOperators(model, runtime));
  EmulateNarrowArithmetic(model, runtime);
  return model;
}

absl::Status MakeReferenceRunnable(Model& reference, const RuntimeOptions& runtime) {
  if (runtime.rounding == Runtime::kLiteRt || RefuseIntegerModel(reference, runtime).ok() ||
      Program::Create(reference, runtime).ok()) {
    return absl::OkStatus();
  }
  RewriteContext context = {.runtime = runtime, .takes_integer_models = true};
  return LiftIntegerParts(reference, context).status();
}

}  // namespace tflq
