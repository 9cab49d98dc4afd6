#include "api/spare_inputs.h"

#include "base/system/files.h"
#include "base/system/paths.h"
#include "data/output_guard.h"

namespace tflq::api {

std::vector<std::string> PathsToBeWritten(const Options& options) {
  std::vector<std::string> paths = options.output_paths;
  if (!options.dump_inputs.empty()) paths.push_back(options.dump_inputs);
  return paths;
}

absl::Status CheckOutputsSpareInputs(const Blob& model, const Options& options) {
  // A blob that was loaded from a file has its path for a name.
  std::vector<std::string> inputs = {model.name, options.labels_path, options.recipe_name,
                                     options.metric_program};
  for (const Blob& file : options.statistics) inputs.push_back(file.name);
  // The metric's script and data are among its arguments, perhaps as in "--data=FILE".
  for (const std::string& argument : options.metric_arguments)
    inputs.insert(inputs.end(), {argument, argument.substr(argument.find('=') + 1)});
  // For classes, a folder is that of the samples.
  const bool has_label_files =
      options.metric.value_or(Metric::kTop1) != Metric::kTop1 && sys::IsFolder(options.labels_path);
  for (const std::string& output : PathsToBeWritten(options)) {
    const std::optional<sys::FileFacts> facts = sys::FactsOf(output);
    for (const std::string& input : inputs) {
      TFLQ_ENSURE(!facts || !facts->is_regular || !sys::IsSameFile(output, input), output,
                  ": this output would overwrite an input");
    }
    if (has_label_files) TFLQ_RETURN_IF_ERROR(CheckOutputSparesLabels(output, options.labels_path));
  }
  return absl::OkStatus();
}

}  // namespace tflq::api
