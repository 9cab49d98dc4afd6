#include "api/fed_back_state.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"

namespace tflq::api {
namespace {

struct StateEnd {
  std::string name;
  const tflq::Tensor* tensor = nullptr;
};

// By its name in a signature, or else its tensor's.
absl::StatusOr<StateEnd> FindStateEnd(const Model& model, const std::string& name, bool is_output) {
  std::vector<StateEnd> ends;
  std::vector<std::string> names;
  for (const Entry& entry : Entries(model)) {
    for (const NamedTensor& end : is_output ? entry.outputs : entry.inputs) {
      ends.push_back({end.name, &model.subgraphs[entry.subgraph].tensors[end.tensor]});
      names.push_back(Cat("'", end.name, "' ", ShapeText(ends.back().tensor->shape)));
    }
  }
  auto found = std::ranges::find(ends, name, &StateEnd::name);
  if (found == ends.end())
    found = std::ranges::find(ends, name, [](const StateEnd& end) { return end.tensor->name; });
  if (found != ends.end()) return *found;
  return Misuse("--state takes OUTPUT=INPUT, but the model has no ", is_output ? "output" : "input",
                " '", name, "'; it has ", absl::StrJoin(names, ", "));
}

// Samples hold real values for a quantized input.
DType SampleType(const tflq::Tensor& tensor) {
  return tensor.quant.quantized() && TypeBits(tensor.type) <= 16 ? DType::kFloat32 : tensor.type;
}

bool CanReturnAs(const tflq::Tensor& output, const tflq::Tensor& input) {
  // The runtime has the last word on shapes that are open, or that the file leaves out.
  const bool open =
      !input.shape_signature.empty() || !output.shape_signature.empty() || output.shape.empty();
  return SampleType(output) == SampleType(input) && (open || output.size() == input.size());
}

class ZeroStateSource : public SampleSource {
 public:
  ZeroStateSource(SourcePtr source, std::map<size_t, Array> zeros, bool holds_state)
      : source_(std::move(source)), zeros_(std::move(zeros)), holds_state_(holds_state) {}

  int64_t size() const override { return source_->size(); }
  std::string Name(int64_t index) const override { return source_->Name(index); }
  absl::Status Read(int64_t index, tflq::Sample& sample) const override {
    TFLQ_RETURN_IF_ERROR(source_->Read(index, sample));
    for (const auto& [position, zeros] : zeros_) {
      if (holds_state_) {
        std::ranges::fill(sample[position].bytes, 0);
      } else {
        sample.insert(sample.begin() + static_cast<ptrdiff_t>(position), zeros);
      }
    }
    return absl::OkStatus();
  }

 private:
  SourcePtr source_;
  // By the position of each state input.
  std::map<size_t, Array> zeros_;
  bool holds_state_;
};

}  // namespace

absl::StatusOr<std::vector<FedBackState>> ResolveStates(const Model& model,
                                                        const Options& options) {
  if (!options.states.empty() && options.reset_state) {
    return Misuse("--reset-state conflicts with --state: nothing would be fed back");
  }
  std::vector<FedBackState> states;
  for (const State& state : options.states) {
    TFLQ_ASSIGN_OR_RETURN(const StateEnd output, FindStateEnd(model, state.output, true));
    TFLQ_ASSIGN_OR_RETURN(const StateEnd input, FindStateEnd(model, state.input, false));
    if (std::ranges::count(states, input.name, &FedBackState::input) > 0) {
      return Misuse("--state names the input '", input.name, "' twice");
    }
    if (!CanReturnAs(*output.tensor, *input.tensor)) {
      const auto describe = [](const StateEnd& end) {
        return Cat("'", end.name, "' is ", TypeName(end.tensor->type), " ",
                   ShapeText(end.tensor->shape));
      };
      return Misuse("--state: the output ", describe(output), ", but the input ", describe(input));
    }
    states.push_back({output.name, input.name});
  }
  return states;
}

absl::StatusOr<DataSet> OpenWithZeroState(
    const Model& model, const Entry& entry, std::span<const FedBackState> states,
    const std::function<absl::StatusOr<DataSet>(const Entry&)>& open) {
  Entry signals = entry;
  signals.inputs.clear();
  std::map<size_t, Array> zeros;
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    if (std::ranges::count(states, entry.inputs[i].name, &FedBackState::input) == 0) {
      signals.inputs.push_back(entry.inputs[i]);
      continue;
    }
    const tflq::Tensor& tensor = model.subgraphs[entry.subgraph].tensors[entry.inputs[i].tensor];
    const DType type = SampleType(tensor);
    zeros[i] = {type, tensor.shape, std::vector<uint8_t>(ByteSize(type, tensor.size()))};
  }
  absl::StatusOr<DataSet> set = open(entry);
  if (zeros.empty()) return set;

  tflq::Sample first;
  const bool holds_state = set.ok() && set->samples->Read(0, first).ok();
  if (!holds_state && !signals.inputs.empty()) set = open(signals);
  TFLQ_RETURN_IF_ERROR(set.status());
  set->samples = std::make_shared<ZeroStateSource>(set->samples, std::move(zeros), holds_state);
  set->description.normalizations.push_back(Cat("state starts from zeros and is fed back",
                                                holds_state ? ", in place of the data's" : ""));
  return set;
}

}  // namespace tflq::api
