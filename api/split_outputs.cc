#include "api/split_outputs.h"

#include <algorithm>

#include "converter/ends/joined_outputs.h"
#include "verification/wording.h"

namespace tflq::api {

absl::Status SplitIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                          tflq::Report& findings) {
  if (!options.split_outputs) return absl::OkStatus();
  if (!opened.repairs.empty())
    return Unsupported("--split-outputs needs signatures that name the model's real outputs");
  std::vector<SplitOutput> splits;
  for (const Entry& kept : Entries(opened.runnable)) {
    const absl::StatusOr<Entry> entry = FindEntry(opened.whole, kept.key);
    for (size_t i = 0; entry.ok() && i < entry->outputs.size(); ++i) {
      const NamedTensor& output = entry->outputs[i];
      if (std::ranges::count(settings.runtime.fed_back, output.name, &FedBackState::output) > 0)
        continue;
      const auto split = SplitJoinedOutput(*entry, output, settings.runtime, opened.whole);
      if (!split) continue;
      std::string parts;
      for (int32_t at = 0, part = 0; const int32_t extent : split->extents) {
        const std::string name = split->PartName(part++);
        if (std::ranges::count(entry->outputs, name, &NamedTensor::name) > 0)
          return Unsupported("--split-outputs needs the name ", Quoted(name),
                             ", which an output has");
        parts += Cat(at == 0 ? "" : ", ", Quoted(name), " [", at, ":", at + extent, "]");
        at += extent;
      }
      findings.notes.push_back(Cat("Output ", Quoted(output.name), " is split along axis ",
                                   split->axis, " into ", parts, "."));
      splits.push_back(*split);
    }
  }
  if (splits.empty()) {
    return Misuse("--split-outputs found no float output that joins several tensors along an axis ",
                  "of fixed length. Leave it out");
  }
  StoreSplitOutputs(splits, opened.whole);
  return absl::OkStatus();
}

void DropOutputMetadata(Model& converted, tflq::Report& findings) {
  const auto describes_ends = [](const Metadata& entry) { return entry.name == "TFLITE_METADATA"; };
  if (std::erase_if(converted.metadata, describes_ends) == 0) return;
  findings.warnings.emplace_back(
      "TFLITE_METADATA was dropped, since it describes the outputs before they were split. If the "
      "app needs metadata, write it anew.");
}

}  // namespace tflq::api
