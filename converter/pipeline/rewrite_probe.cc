#include "converter/pipeline/rewrite_probe.h"

#include <algorithm>
#include <random>

#include "calibration/made_up_samples.h"
#include "converter/extents/extents.h"
#include "converter/search/selections.h"
#include "graph/validate.h"
#include "runtime/excerpt.h"
#include "runtime/registry.h"
#include "verification/metrics.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Reordered float sums stay above 80 dB on real data, and above 40 on inputs that a model is not
// made for. A changed rounding to 8 bits stays above the second figure. A wrong rewrite gives about
// 0.
constexpr double kSameOutputsDb = 35;
constexpr double kRoughlySameDb = 12;
// The range of an integer input is taken from so many samples.
constexpr int64_t kSamplesForIntegers = 256;

// Passes move, merge and fold the roundings that training left.
bool HasTrainedGrids(const Model& model) {
  return std::ranges::any_of(model.subgraphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph.tensors,
                               [](const Tensor& t) { return t.trained.has_value(); });
  });
}

// As LiteRT runs it: an input may have any shape that the operators take.
absl::StatusOr<std::shared_ptr<const Program>> ResizableProgram(Model model,
                                                                const RuntimeOptions& runtime) {
  if (runtime.rounding == Runtime::kLiteRt) GuardAssumedExtents(model, runtime);
  for (const Entry& entry : Entries(model)) {
    for (const NamedTensor& input : entry.inputs) {
      Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
      tensor.shape_signature.assign(tensor.shape.size(), -1);
    }
  }
  return Program::Create(std::move(model), runtime);
}

bool HoldsIntegers(const Array& array) {
  return array.type == DType::kInt32 || array.type == DType::kInt64 || array.type == DType::kBool;
}

std::vector<float> ValuesOf(const Array& array) {
  const Tensor plain;
  std::vector<float> values;
  ToReal({&plain, array.type, array.shape, const_cast<uint8_t*>(array.bytes.data())}, values);
  return values;
}

Range HullOf(const std::vector<float>& values) {
  Range range;
  for (const float value : values) range = Hull(range, {value, value});
  return range;
}

// Cuts an axis short, or repeats its last entries.
Array Resized(const Array& array, size_t axis, int32_t extent) {
  Array result = {array.type, array.shape, {}};
  result.shape[axis] = extent;
  const int64_t row = ByteSize(array.type, NumElements(std::span(array.shape).subspan(axis + 1)));
  for (auto block = array.bytes.begin(); block != array.bytes.end();
       block += row * array.shape[axis]) {
    for (int32_t i = 0; i < extent; ++i) {
      const auto from = block + row * std::min(i, array.shape[axis] - 1);
      result.bytes.insert(result.bytes.end(), from, from + row);
    }
  }
  return result;
}

// Integers are drawn from the ranges that the data has, so a mask stays a mask. Each row keeps its
// first value, since a text of nothing but padding has no meaning. Real values are shifted by half
// their range, where they are not a mask themselves.
Sample WithOtherValues(Sample sample, const std::vector<Range>& ranges) {
  std::mt19937 random(1);
  for (size_t i = 0; i < sample.size(); ++i) {
    if (!HoldsIntegers(sample[i]) && sample[i].type != DType::kFloat32) continue;
    std::vector<float> values = ValuesOf(sample[i]);
    const Range range = Hull(ranges[i], HullOf(values));
    const bool is_mask =
        std::ranges::all_of(values, [&](float v) { return v == range.lo || v == range.hi; });
    if (values.empty() || !(range.width() < 0x1p24f)) continue;
    for (size_t at = 0; at < values.size(); ++at) {
      if (!HoldsIntegers(sample[i]) && !is_mask) {
        values[at] += range.width() / 2;
      } else if (!sample[i].shape.empty() && at % sample[i].shape.back() != 0) {
        values[at] = HoldsIntegers(sample[i])
                         ? range.lo + static_cast<float>(random() %
                                                         (static_cast<uint32_t>(range.width()) + 1))
                     : random() % 2 == 0 ? range.lo
                                         : range.hi;
      }
    }
    sample[i] = ArrayFor({.type = sample[i].type, .shape = sample[i].shape}, values);
  }
  return sample;
}

Sample WithZeros(Sample sample) {
  for (Array& array : sample) {
    if (array.type != DType::kFloat32) continue;
    const auto is_bit = [](float value) { return value == 0 || value == 1; };
    if (!std::ranges::all_of(array.As<float>(), is_bit)) std::ranges::fill(array.bytes, 0);
  }
  return sample;
}

}  // namespace

absl::Status RewriteProbe::AddTrials(const Model& model, const Entry& entry,
                                     const SampleSource& samples) {
  Sample first;
  TFLQ_RETURN_IF_ERROR(samples.Read(0, first));
  if (first.size() != entry.inputs.size()) return absl::OkStatus();
  trials_.push_back({entry.key, "on a sample", first});
  if (scope_ == Scope::kSampleAlone) return absl::OkStatus();
  std::vector<Range> ranges(first.size());
  for (const int64_t index : EvenSubset(
           samples.size(), std::ranges::any_of(first, HoldsIntegers) ? kSamplesForIntegers : 1)) {
    Sample sample;
    TFLQ_RETURN_IF_ERROR(samples.Read(index, sample));
    for (size_t i = 0; i < sample.size(); ++i) {
      if (HoldsIntegers(sample[i])) ranges[i] = Hull(ranges[i], HullOf(ValuesOf(sample[i])));
    }
  }
  const Sample other = WithOtherValues(first, ranges);
  Sample batch = first;
  Sample resized = first;
  bool has_batch = false;
  bool has_sizes = false;

  for (size_t i = 0; i < first.size() && settings_.runtime.rounding == Runtime::kLiteRt; ++i) {
    const Tensor& input = model.subgraphs[entry.subgraph].tensors[entry.inputs[i].tensor];
    if (first[i].shape.size() != input.shape.size() || first[i].bytes.empty()) continue;
    for (size_t axis = 0; axis < std::min<size_t>(input.shape.size(), 32); ++axis) {
      if (input.open_shape()[axis] >= 0 && (input.undeclared_axes >> axis & 1) == 0) continue;
      if (axis == 0 && input.shape.size() > 1) {
        batch[i].shape[0] *= 2;
        batch[i].bytes.insert(batch[i].bytes.end(), other[i].bytes.begin(), other[i].bytes.end());
        has_batch = true;
      } else {
        // One more changes every remainder.
        resized[i] = Resized(resized[i], axis, first[i].shape[axis] + 1);
        has_sizes = true;
      }
    }
  }

  trials_.push_back(has_batch ? Trial{entry.key, "on a batch of two", batch}
                              : Trial{entry.key, "on other values", other});
  if (has_sizes) trials_.push_back({entry.key, "at another size", resized, /*may_fail=*/true});
  if (Sample zeros = WithZeros(first);
      !std::ranges::equal(zeros, first, {}, &Array::bytes, &Array::bytes))
    trials_.push_back({entry.key, "on zeros", std::move(zeros)});
  return absl::OkStatus();
}

absl::StatusOr<RewriteProbe> RewriteProbe::Of(const Model& reference, std::span<const Feed> feeds,
                                              const RunSettings& settings, Scope scope) {
  RewriteProbe probe(settings, scope);
  // The first passes remove operators that have no kernel.
  const auto program = CheckOps(reference, settings.runtime).ok()
                           ? ResizableProgram(reference, settings.runtime)
                           : Invalid("");
  if (!program.ok()) return probe;
  for (const Feed& feed : feeds) {
    const absl::StatusOr<Entry> entry = FindEntry(reference, feed.signature);
    if (entry.ok() && feed.samples->size() > 0)
      TFLQ_RETURN_IF_ERROR(probe.AddTrials(reference, *entry, *feed.samples));
  }
  for (const Entry& entry :
       feeds.empty() && scope == Scope::kAllInputs ? Entries(reference) : std::vector<Entry>()) {
    if (const SourcePtr samples = MadeUpSamples(reference, entry, 1))
      TFLQ_RETURN_IF_ERROR(probe.AddTrials(reference, entry, *samples));
  }
  // A tiny error can reorder what an operator such as non-maximum suppression selects.
  const Selections selections = FindSelections(reference, settings.runtime);
  Session session(*program);
  std::map<std::pair<std::string, size_t>, double> usual_powers;
  for (Trial& trial : std::exchange(probe.trials_, {})) {
    const Entry entry = *FindEntry(reference, trial.signature);
    session.ResetState();
    if (!session.Run(entry, trial.inputs).ok()) continue;
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      std::vector<float>& values = trial.outputs.emplace_back();
      if (session.Output(entry, i).type == DType::kFloat32 &&
          !selections.downstream.contains({entry.subgraph, entry.outputs[i].tensor}))
        ToReal(session.Output(entry, i), values);
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
        values.clear();
      ErrorSums sums;
      sums.Add(values, values);
      // On zeros, an output may be nothing but rounding noise.
      const auto count = static_cast<double>(std::max<size_t>(values.size(), 1));
      trial.signals.push_back(std::max(
          sums.signal,
          count * usual_powers.try_emplace({entry.key, i}, sums.signal / count).first->second));
    }
    probe.trials_.push_back(std::move(trial));
  }
  return probe;
}

absl::StatusOr<std::string> RewriteProbe::Departure(const Model& rewritten, bool roughly) const {
  if (trials_.empty()) return "";
  const absl::Status valid = Validate(rewritten, settings_.runtime.limits);
  const auto program = valid.ok() ? ResizableProgram(rewritten, settings_.runtime) : valid;
  if (!program.ok()) return std::string(program.status().message());
  const double least_db = roughly || HasTrainedGrids(rewritten) ? kRoughlySameDb : kSameOutputsDb;
  Session session(*program);
  for (const Trial& trial : trials_) {
    const absl::StatusOr<Entry> found = FindEntry(rewritten, trial.signature);
    // The user has left this signature out.
    if (!found.ok()) continue;
    const Entry& entry = *found;
    session.ResetState();
    const absl::Status ran = session.Run(entry, trial.inputs);
    if (!ran.ok() && !trial.may_fail)
      return Cat(trial.description, ", ", std::string(ran.message()));
    for (size_t i = 0; ran.ok() && i < trial.outputs.size(); ++i) {
      if (trial.signals[i] == 0 || trial.outputs[i].empty()) continue;
      std::vector<float> values;
      ToReal(session.Output(entry, i), values);
      ErrorSums error = {.broken = values.size() != trial.outputs[i].size()};
      if (error.broken == 0) error.Add(trial.outputs[i], values);
      error.signal = trial.signals[i];
      if (error.SqnrDb() < least_db)
        return Cat(trial.description, ", output ", Quoted(entry.outputs[i].name),
                   " had an SQNR of ", Decibels(error.SqnrDb()));
    }
  }
  return "";
}

std::string LeftOutNote(std::string_view rewrite, std::string_view departure) {
  return Cat("The rewrite '", rewrite,
             "' was left out, since it changed the float model: ", departure, ".");
}

}  // namespace tflq
