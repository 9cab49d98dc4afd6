#include "api/firmware.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/system/paths.h"

namespace tflq::api {
namespace {

// Enough to show that state carries over, and few enough to fit in flash.
constexpr int64_t kGoldenSamples = 2;

std::string SymbolOf(const Options& options) {
  if (!options.c_name.empty()) return options.c_name;
  const std::string file = options.output_name.substr(sys::NameStart(options.output_name));
  return CIdentifier(file.substr(0, file.find('.')));
}

absl::StatusOr<std::vector<tflq::Sample>> GoldenSamples(const Model& model,
                                                        std::span<const Feed> feeds) {
  const std::string key = Entries(model).at(0).key;
  const auto feed = std::ranges::find(feeds, key, &Feed::signature);
  if (feed == feeds.end()) return Misuse("--golden needs data for the signature '", key, "'");
  std::vector<tflq::Sample> samples(std::min(kGoldenSamples, feed->samples->size()));
  for (size_t i = 0; i < samples.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(feed->samples->Read(i, samples[i]));
  }
  return samples;
}

}  // namespace

void AddTarget(const TargetReport& target, tflq::Report& findings) {
  findings.target = target;
  findings.notes.insert(findings.notes.end(), target.notes.begin(), target.notes.end());
  findings.warnings.insert(findings.warnings.end(), target.warnings.begin(), target.warnings.end());
  if (!target.too_slow.empty()) {
    findings.gates.results.push_back({.name = std::string(kVerdictGate),
                                      .value = target.time_ratio,
                                      .message = target.too_slow});
  }
  if (!target.resolver_calls.empty()) {
    findings.notes.push_back(Cat("MicroMutableOpResolver<", target.resolver_calls.size(),
                                 "> needs ", absl::StrJoin(target.resolver_calls, ", "), "."));
  }
  if (target.arena_bytes > 0) {
    findings.notes.push_back(Cat("The tensor arena needs about ", target.arena_bytes,
                                 " bytes with CMSIS-NN, and ", target.reference_arena_bytes,
                                 " with the reference kernels."));
  }
}

void NoteFusedLstms(const Model& given, const Model& written, tflq::Report& findings) {
  const auto count = [](const Model& model) {
    return std::ranges::count(TakeCensus(model).operators, "UNIDIRECTIONAL_SEQUENCE_LSTM",
                              &OperatorRecord::type);
  };
  if (count(written) > count(given)) {
    findings.notes.emplace_back(
        "The builtin LSTM keeps its state from call to call. Before each new sequence, call "
        "Reset() "
        "in TFLite Micro, or ResetVariableTensors() in LiteRT.");
  } else {
    findings.warnings.emplace_back(
        "--fuse-lstm fused nothing. It needs an LSTM loop with fixed shapes, a batch of one, no "
        "mask, a first state of zeros, and one precision with 8-bit weights throughout. In a model "
        "with other state, it also needs --reset-state.");
  }
}

absl::Status AddCSources(const Model& written, std::span<const Feed> feeds, const Options& options,
                         const RuntimeOptions& runtime, Report& report) {
  if (options.documents.contains(Document::kCArray)) {
    report.documents[Document::kCArray] =
        CArraySource(report.output.bytes, written, SymbolOf(options));
  }
  if (options.documents.contains(Document::kGolden)) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<tflq::Sample> samples, GoldenSamples(written, feeds));
    TFLQ_ASSIGN_OR_RETURN(
        report.documents[Document::kGolden],
        GoldenSource(ToInternal(options.target), written, samples, SymbolOf(options), runtime));
  }
  return absl::OkStatus();
}

}  // namespace tflq::api
