#include "api/litert.h"

#include <algorithm>

#include "api/opened_model.h"
#include "runtime/decoder.h"
#include "schema/litertlm.h"
#include "schema/model_file.h"
#include "verification/litert/proxy.h"
#include "verification/model_pair.h"

namespace tflq::api {
namespace {

// Loads models into child processes, and keeps the settings that their proxies need.
class LiteRtModels {
 public:
  LiteRtModels(const Options& options, RunSettings settings)
      : library_{options.litert, options.litert_gpu}, settings_(std::move(settings)) {}

  struct Loaded {
    Model proxy;
    std::shared_ptr<LiteRtProcess> process;
  };

  // Without a file, the model is written here.
  absl::StatusOr<Loaded> Load(const Model& model, const Blob* file) {
    Model plain = model;
    RemoveSequenceEntry(plain);
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Bytes> pieces,
                          file ? std::vector{ToBytes(*file)} : WriteModel(plain));
    TFLQ_ASSIGN_OR_RETURN(const std::shared_ptr<LiteRtProcess> process,
                          LiteRtProcess::Start(library_, settings_.job));
    processes_.push_back(process);
    TFLQ_RETURN_IF_ERROR(process->Load(pieces));
    return Loaded{ProxyOf(model, process, settings_), process};
  }

  // `reference` says which of its inputs a sample's arrays are for.
  absl::Status RunOnce(const Model& reference, const Loaded& loaded,
                       std::span<const Feed> feeds) const {
    const Feed feed = feeds.empty() ? ZerosFor(reference) : feeds[0];
    TFLQ_ASSIGN_OR_RETURN(const ModelPair pair,
                          PairModels(reference, loaded.proxy, {&feed, 1}, settings_.runtime,
                                     /*loads_reference=*/false));
    tflq::Sample sample;
    TFLQ_RETURN_IF_ERROR(feed.samples->Read(0, sample));
    tflq::Sample inputs(sample.size());
    for (size_t i = 0; i < sample.size(); ++i)
      inputs[pair.entries[0].input_of[i]] = std::move(sample[i]);
    return Session(pair.programs[kCandidate]).Run(pair.entries[0].candidate, inputs);
  }

  absl::StatusOr<double> Seconds(const Model& reference, const Loaded& loaded,
                                 std::span<const Feed> feeds) const {
    TFLQ_RETURN_IF_ERROR(RunOnce(reference, loaded, feeds));
    return loaded.process->Seconds();
  }

  // Other errors, such as one in a sample, are not LiteRT's.
  bool HasFailed() const { return std::ranges::any_of(processes_, &LiteRtProcess::failed); }
  const RunSettings& settings() const { return settings_; }

 private:
  static Feed ZerosFor(const Model& model) {
    const Entry entry = Entries(model).at(0);
    tflq::Sample sample;
    for (const NamedTensor& input : entry.inputs) {
      const tflq::Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
      sample.push_back(
          {tensor.type, tensor.shape, std::vector<uint8_t>(ByteSize(tensor.type, tensor.size()))});
    }
    return {entry.key, InMemorySource({std::move(sample)})};
  }

  LiteRtLibrary library_;
  RunSettings settings_;
  std::vector<std::shared_ptr<LiteRtProcess>> processes_;
};

absl::Status NamingLibrary(const absl::Status& status, const Options& options) {
  return Annotate(status, Cat("--litert ", options.litert));
}

}  // namespace

absl::Status CheckLiteRt(const Model& reference, const Blob& file, std::span<const Feed> feeds,
                         const Options& options, const RunSettings& settings) {
  if (options.litert.empty())
    return options.litert_gpu ? Misuse("--litert-gpu needs --litert") : absl::OkStatus();
  if (settings.runtime.rounding != Runtime::kLiteRt)
    return Misuse(
        "--litert is for --target litert and others that LiteRT runs; TFLite Micro has other "
        "kernels");
  if (IsLiteRtLm(file.bytes))
    return Misuse("--litert loads one model; take it from the .litertlm with LiteRT-LM's tools");
  LiteRtModels models(options, settings);
  const auto loaded = models.Load(reference, &file);
  const absl::Status status = NamingLibrary(
      loaded.ok() ? models.RunOnce(reference, *loaded, feeds) : loaded.status(), options);
  if (status.ok() || !models.HasFailed()) return status;
  const bool has_variables = std::ranges::any_of(reference.subgraphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph.tensors, &tflq::Tensor::is_variable);
  });
  return Unsupported(std::string(status.message()), ". So it cannot run ", NameOf(file),
                     has_variables ? ", whose recurrent layers have variable tensors" : "",
                     "; leave out --litert");
}

absl::StatusOr<double> SecondsInLiteRt(const Model& reference, const Model& finished,
                                       std::span<const Feed> feeds, const Options& options,
                                       const RunSettings& settings) {
  LiteRtModels models(options, settings);
  const auto loaded = models.Load(WithEntriesOf(reference, finished), nullptr);
  const absl::StatusOr<double> seconds =
      loaded.ok() ? models.Seconds(reference, *loaded, feeds) : loaded.status();
  return seconds.ok() ? seconds : NamingLibrary(seconds.status(), options);
}

absl::StatusOr<LiteRtRecord> TryInLiteRt(
    const Trial& trial, const Options& options, const RunSettings& settings,
    const std::function<absl::Status(const Trial&, const RunSettings&)>& compare) {
  LiteRtRecord record = {.library = options.litert, .gpu = options.litert_gpu};
  LiteRtModels models(options, settings);
  const absl::Status status = [&] {
    TFLQ_ASSIGN_OR_RETURN(const auto candidate,
                          models.Load(trial.candidate, &trial.candidate_file));
    record.all_on_gpu = candidate.process->all_on_gpu();
    LiteRtModels::Loaded stand_in;
    if (trial.stand_in != nullptr) {
      TFLQ_ASSIGN_OR_RETURN(stand_in, models.Load(*trial.stand_in, nullptr));
    }
    TFLQ_RETURN_IF_ERROR(compare({.reference = trial.reference,
                                  .candidate = candidate.proxy,
                                  .candidate_file = trial.candidate_file,
                                  .feeds = trial.feeds,
                                  .metric = trial.metric,
                                  .stand_in = trial.stand_in ? &stand_in.proxy : nullptr,
                                  .meanings = trial.meanings},
                                 models.settings()));
    TFLQ_ASSIGN_OR_RETURN(record.seconds, models.Seconds(trial.reference, candidate, trial.feeds));
    return absl::OkStatus();
  }();
  if (!status.ok()) {
    if (!models.HasFailed()) return status;
    record.failure = std::string(status.message());
    return record;
  }
  TFLQ_ASSIGN_OR_RETURN(const auto reference, models.Load(trial.reference, trial.reference_file));
  TFLQ_ASSIGN_OR_RETURN(record.reference_seconds,
                        models.Seconds(trial.reference, reference, trial.feeds));
  return record;
}

void JudgeLiteRtRecord(tflq::Report& findings) {
  const LiteRtRecord& record = findings.litert.value();
  if (!record.failure.empty()) {
    findings.gates.results.push_back(
        {.name = "litert",
         .message = Cat(record.library, " cannot run the ",
                        findings.conversion ? "result: " : "candidate: ", record.failure,
                        ". The figures are from tflq's own kernels")});
    return;
  }
  findings.notes.push_back(
      Cat("It was run in LiteRT. One inference takes ", record.TimeText(), "."));
  if (record.gpu && !record.all_on_gpu)
    findings.warnings.emplace_back(
        "The GPU does not take every operator; LiteRT ran the others on the CPU.");
}

}  // namespace tflq::api
