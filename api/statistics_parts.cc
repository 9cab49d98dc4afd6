#include "api/statistics_parts.h"

#include "base/system/paths.h"
#include "calibration/statistics_file.h"

namespace tflq::api {

Provenance ProvenanceOf(const Feeds& data, const Model& model, const Options& options,
                        const RunSettings& settings) {
  Provenance provenance = {options.shard, options.shard_count};
  // Machines keep the data in different places, so of a path only its last part counts.
  std::string description = Cat(options.max_samples, " ", options.seed);
  for (size_t i = 0; i < data.feeds.size(); ++i) {
    const std::string& signature = data.feeds[i].signature;
    for (const DataDescription& part : data.parts[i]) {
      description += Cat("\n", signature, " ", part.found);
      for (const std::string& file : part.files)
        description += "/" + file.substr(sys::NameStart(file));
      for (Preparation one : part.preparations) {
        if (!signature.empty()) one.input.insert(0, signature + "/");
        provenance.preparations.push_back(std::move(one));
      }
    }
  }
  provenance.data_key = DataKey(description);
  RunSettings without_reset = settings;
  without_reset.reset_state = false;
  if (CarriesState(model, without_reset)) {
    provenance.preparations.push_back(
        {"the model", "state", settings.reset_state ? "reset" : "carried over"});
  }
  return provenance;
}

absl::Status CheckStatisticsFiles(const Feeds& calibration, const Model& model,
                                  const Options& options, const RunSettings& settings) {
  if (options.statistics.empty()) return absl::OkStatus();
  std::vector<StatisticsPart> parts;
  for (const Blob& file : options.statistics) {
    const std::string name = file.name.empty() ? Cat("statistics ", parts.size() + 1) : file.name;
    absl::StatusOr<std::optional<Provenance>> provenance = ReadProvenance(file.bytes);
    TFLQ_RETURN_IF_ERROR(Annotate(provenance.status(), name));
    parts.push_back({name, *std::move(provenance)});
  }
  if (!calibration.empty())
    parts.push_back({"the calibration data", ProvenanceOf(calibration, model, options, settings)});
  return CheckPartsBelongTogether(parts);
}

}  // namespace tflq::api
