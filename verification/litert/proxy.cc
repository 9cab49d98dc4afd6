#include "verification/litert/proxy.h"

#include <algorithm>

#include "graph/edit.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

struct Remote {
  std::shared_ptr<LiteRtProcess> process;
  std::vector<Entry> entries;
  bool stateful = false;
  bool has_run = false;
};

absl::Status CallRemote(Remote& remote, const RunContext& context) {
  if (remote.stateful) {
    // A session's state is empty when it is new, and after each reset.
    Array& mark = *context.host().State(context.host().StateHandle(context.node().custom_name));
    if (mark.bytes.empty() && std::exchange(remote.has_run, true))
      TFLQ_RETURN_IF_ERROR(remote.process->ResetState());
    mark.Reset(DType::kUint8, {1});
  }
  const Entry& entry = remote.entries[context.node().custom_options.As<int32_t>()[0]];
  std::vector<TensorView> inputs;
  for (int i = 0; i < context.num_inputs(); ++i) inputs.push_back(context.input(i));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Array> outputs, remote.process->Run(entry, inputs));
  for (int i = 0; i < context.num_outputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(context.ResizeOutput(i, outputs[i].shape));
    TFLQ_ENSURE(context.output(i).bytes() == std::ssize(outputs[i].bytes), "output '",
                entry.outputs[i].name, "' does not have the size of its shape");
    std::ranges::copy(outputs[i].bytes, context.output(i).As<uint8_t>());
  }
  return absl::OkStatus();
}

}  // namespace

Model ProxyOf(const Model& model, std::shared_ptr<LiteRtProcess> process, RunSettings& settings) {
  Model plain = model;
  RemoveSequenceEntry(plain);
  const auto remote = std::make_shared<Remote>(
      Remote{std::move(process), Entries(plain), IsStateful(plain, settings.runtime)});
  const std::string name = Cat("LiteRT#", settings.runtime.custom_ops.size());
  auto def = std::make_shared<OpDef>();
  def->custom_name = name;
  def->min_inputs = 0;
  def->max_inputs = def->max_outputs = kAnyCount;
  def->data_inputs = kAllInputs;
  def->stateful = remote->stateful;
  def->prepare = [remote](PrepareContext&) -> absl::StatusOr<Kernel> {
    return Kernel([remote](const RunContext& context) { return CallRemote(*remote, context); });
  };
  settings.runtime.custom_ops.push_back(std::move(def));
  settings.job.threads = 1;

  Model proxy = {.metadata = plain.metadata};
  for (Entry entry : remote->entries) {
    const auto index = static_cast<int32_t>(proxy.subgraphs.size());
    Subgraph& graph = proxy.subgraphs.emplace_back();
    const auto adopt = [&](std::vector<NamedTensor>& ends, std::vector<int32_t>& indices) {
      for (NamedTensor& end : ends) {
        Tensor tensor = plain.subgraphs[entry.subgraph].tensors[end.tensor];
        tensor.data = {};
        indices.push_back(end.tensor = AddTensor(graph, std::move(tensor)));
      }
    };
    adopt(entry.inputs, graph.inputs);
    adopt(entry.outputs, graph.outputs);
    graph.nodes.push_back({.code = OpCode::kCustom,
                           .custom_name = name,
                           .inputs = graph.inputs,
                           .outputs = graph.outputs,
                           .custom_options = Bytes::Of(std::vector{index})});
    if (!plain.signatures.empty())
      proxy.signatures.push_back({entry.key, index, entry.inputs, entry.outputs});
  }
  return HasSequenceEntry(model) ? WithSequenceEntry(std::move(proxy)) : proxy;
}

}  // namespace tflq
