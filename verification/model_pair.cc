#include "verification/model_pair.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "runtime/decoder.h"
#include "verification/split_outputs.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// The inputs or the outputs of one model.
struct Ends {
  const Subgraph& graph;
  const std::vector<NamedTensor>& named;

  const Tensor& tensor(size_t i) const { return graph.tensors[named[i].tensor]; }
};

template <typename NameOf>
std::optional<std::vector<size_t>> MatchBy(const Ends& reference, const Ends& candidate,
                                           const NameOf& name_of) {
  std::map<std::string_view, size_t> places;
  for (size_t i = 0; i < candidate.named.size(); ++i) places[name_of(candidate, i)] = i;
  std::vector<size_t> order;
  for (size_t i = 0; i < reference.named.size(); ++i) {
    const auto place = places.extract(name_of(reference, i));
    if (!place) return std::nullopt;
    order.push_back(place.mapped());
  }
  return order;
}

std::vector<size_t> Match(const Ends& reference, const Ends& candidate) {
  const auto own = [](const Ends& ends, size_t i) -> auto& { return ends.named[i].name; };
  const auto tensors = [](const Ends& ends, size_t i) -> auto& { return ends.tensor(i).name; };
  if (auto order = MatchBy(reference, candidate, own)) return *order;
  if (auto order = MatchBy(reference, candidate, tensors)) return *order;
  std::vector<size_t> order(reference.named.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool MayChange(const Tensor& tensor, size_t axis) {
  return axis < tensor.shape_signature.size() && tensor.shape_signature[axis] < 0;
}

bool ShapesFit(const Tensor& a, const Tensor& b) {
  if (a.shape.size() != b.shape.size()) return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != b.shape[axis] && !MayChange(a, axis) && !MayChange(b, axis)) return false;
  }
  return true;
}

bool InputsFit(const Tensor& a, const Tensor& b) {
  return ShapesFit(a, b) && (a.type == b.type || (HoldsReals(a) && HoldsReals(b)));
}

bool OutputsFit(const Tensor& a, const Tensor& b) {
  // Some files leave the shapes of their outputs to the runtime.
  const bool sizes_fit =
      ShapesFit(a, b) || a.size() == b.size() || a.shape.empty() || b.shape.empty();
  return sizes_fit && HoldsReals(a) == HoldsReals(b);
}

std::string DescribeEnd(const Ends& ends, size_t i) {
  return Cat(Quoted(ends.named[i].name), " (", TypeName(ends.tensor(i).type), " ",
             ShapeText(ends.tensor(i).shape), ")");
}

absl::StatusOr<std::vector<size_t>> PairEnds(std::string_view noun, const Ends& reference,
                                             const Ends& candidate,
                                             bool (*fit)(const Tensor&, const Tensor&)) {
  constexpr std::string_view kAdvice = "; give two forms of the same model";
  TFLQ_ENSURE(reference.named.size() == candidate.named.size(),
              "the models do not match: the reference has ", Counted(reference.named.size(), noun),
              " and the candidate has ", candidate.named.size(), kAdvice);
  std::vector<size_t> order = Match(reference, candidate);
  for (size_t i = 0; i < order.size(); ++i) {
    TFLQ_ENSURE(fit(reference.tensor(i), candidate.tensor(order[i])),
                "the models do not match: ", noun, " ", DescribeEnd(reference, i),
                " of the reference is ", DescribeEnd(candidate, order[i]), " in the candidate",
                kAdvice);
  }
  return order;
}

absl::StatusOr<Entry> CounterpartOf(const Entry& entry, const Model& reference,
                                    const Model& candidate) {
  const std::vector<Entry> entries = Entries(candidate);
  if (entries.size() == 1 && Entries(reference).size() == 1) return entries[0];
  for (const Entry& other : entries) {
    if (other.key == entry.key) return other;
  }
  return Invalid("the models do not match: the candidate has ",
                 Counted(candidate.signatures.size(), "signature"), ", and none is called ",
                 Quoted(entry.key));
}

absl::StatusOr<EntryPair> PairEntry(const Model& reference, const Model& candidate,
                                    std::string_view key) {
  EntryPair pair;
  TFLQ_ASSIGN_OR_RETURN(pair.reference, FindEntry(reference, key));
  TFLQ_ASSIGN_OR_RETURN(pair.candidate, CounterpartOf(pair.reference, reference, candidate));
  const Subgraph& first = reference.subgraphs[pair.reference.subgraph];
  const Subgraph& second = candidate.subgraphs[pair.candidate.subgraph];
  TFLQ_ASSIGN_OR_RETURN(pair.input_of, PairEnds("input", {first, pair.reference.inputs},
                                                {second, pair.candidate.inputs}, InputsFit));
  TFLQ_ASSIGN_OR_RETURN(pair.output_of, PairEnds("output", {first, pair.reference.outputs},
                                                 {second, pair.candidate.outputs}, OutputsFit));
  pair.candidate.key = pair.reference.key;
  for (size_t i = 0; i < pair.input_of.size(); ++i) {
    pair.candidate.inputs[pair.input_of[i]].name = pair.reference.inputs[i].name;
  }
  // Fed-back state goes by the reference's names too.
  for (size_t i = 0; i < pair.output_of.size(); ++i) {
    pair.candidate.outputs[pair.output_of[i]].name = pair.reference.outputs[i].name;
  }
  return pair;
}

absl::StatusOr<std::shared_ptr<const Program>> Load(Model model, std::string_view role,
                                                    const RuntimeOptions& options) {
  auto program = Program::Create(std::move(model), options);
  if (!program.ok()) return Annotate(program.status(), role);
  return program;
}

}  // namespace

absl::StatusOr<ModelPair> PairModels(const Model& reference, const Model& candidate,
                                     std::span<const Feed> feeds, const RuntimeOptions& options,
                                     bool loads_reference) {
  if (feeds.empty()) return Misuse("comparing two models needs data");
  if (HasSplitOutputs(candidate) && !HasSplitOutputs(reference))
    return PairModels(reference, WithJoinedOutputs(candidate), feeds, options, loads_reference);
  ModelPair pair;
  Model renamed = candidate;
  // The entry for token sequences calls the others by their names.
  if (!HasSequenceEntry(candidate)) renamed.signatures.clear();
  for (const Feed& feed : feeds) {
    TFLQ_ENSURE(feed.samples && feed.samples->size() > 0, "there are no samples to compare on");
    TFLQ_ASSIGN_OR_RETURN(EntryPair entries, PairEntry(reference, candidate, feed.signature));
    const Entry& entry = entries.candidate;
    const auto same_key = [&](const Signature& other) { return other.key == entry.key; };
    if (std::ranges::none_of(renamed.signatures, same_key)) {
      renamed.signatures.push_back({entry.key, entry.subgraph, entry.inputs, entry.outputs});
    }
    pair.entries.push_back(std::move(entries));
  }
  if (loads_reference) {
    TFLQ_ASSIGN_OR_RETURN(pair.programs[kReference],
                          Load(reference, "the reference model", options));
  }
  TFLQ_ASSIGN_OR_RETURN(pair.programs[kCandidate],
                        Load(std::move(renamed), "the quantized model", options));
  return pair;
}

bool IsAffine(const Tensor& tensor) {
  const bool narrow =
      tensor.type == DType::kInt8 || tensor.type == DType::kUint8 || tensor.type == DType::kInt16;
  return narrow && tensor.quant.scale.size() == 1 && tensor.quant.scale[0] > 0;
}

bool HoldsReals(const Tensor& tensor) {
  return tensor.type == DType::kFloat32 || tensor.type == DType::kFloat16 ||
         tensor.type == DType::kFloat64 || IsAffine(tensor);
}

Range RepresentableRange(const Tensor& tensor) {
  const IntegerBounds bounds = BoundsOf(tensor.type);
  const Affine affine = tensor.quant.affine();
  return {affine.scale * (bounds.lo - affine.zero_point),
          affine.scale * (bounds.hi - affine.zero_point)};
}

int64_t CountClipped(const Tensor& tensor, std::span<const float> values) {
  // A whole step, because a zero point that was rounded moves the range by up to half of one.
  const float margin = tensor.quant.affine().scale;
  const Range range = RepresentableRange(tensor);
  const float lo = range.lo - margin;
  const float hi = range.hi + margin;
  int64_t clipped = 0;
  for (const float value : values) clipped += (value < lo) | (value > hi);
  return clipped;
}

}  // namespace tflq
