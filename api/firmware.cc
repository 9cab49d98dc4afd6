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
  findings.time_ratio = target.time_ratio;
  findings.notes.insert(findings.notes.end(), target.notes.begin(), target.notes.end());
  findings.warnings.insert(findings.warnings.end(), target.warnings.begin(), target.warnings.end());
  if (!target.resolver_calls.empty()) {
    findings.notes.push_back(Cat("MicroMutableOpResolver<", target.resolver_calls.size(),
                                 "> needs ", absl::StrJoin(target.resolver_calls, ", "), "."));
  }
  if (target.arena_bytes > 0) {
    findings.notes.push_back(Cat("The tensor arena needs about ", target.arena_bytes,
                                 " bytes with CMSIS-NN, and ", target.reference_arena_bytes,
                                 " with the reference kernels."));
  }
  for (const CpuFallback& op : target.cpu_fallbacks) {
    findings.warnings.push_back(Cat(op.type, " '", op.name, "' falls back to the CPU (",
                                    kEthosUDescription, "): ", op.reason, "."));
  }
}

absl::Status AddCSources(const Model& written, std::span<const Feed> feeds, const Options& options,
                         const RuntimeOptions& runtime, Report& report) {
  if (options.documents.contains(Document::kCArray)) {
    report.documents[Document::kCArray] = CArraySource(report.output.bytes, SymbolOf(options));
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
