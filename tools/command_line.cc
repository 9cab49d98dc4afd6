#include "tools/command_line.h"

#include <CLI/CLI.hpp>

namespace tflq::cli {
namespace {

using api::Arity;
using api::OptionRow;

struct CommandInfo {
  Command command;
  std::string_view word;
  const char* description;
};

constexpr CommandInfo kCommands[] = {
    {kQuantize, "",
     "Quantizes a float TensorFlow Lite model, then reads the result back and verifies it.\n\n"
     "  quantize_model --calib data/ model.tflite    writes model_int8.tflite\n"
     "  quantize_model verify REFERENCE CANDIDATE    compares two models on data\n"
     "  quantize_model run MODEL                     saves a model's outputs\n"
     "  quantize_model inspect MODEL                 describes a model\n"
     "  quantize_model calibrate MODEL               saves statistics for --stats\n\n"
     "Each command has its own --help.\n"},
    {kVerify, "verify", "Compares two models on data, whoever made them, and applies gates.\n"},
    {kRun, "run", "Runs a model, and saves its outputs in their stored types as .npz.\n"},
    {kInspect, "inspect", "Describes a model's signatures, operators and quantization.\n"},
    {kCalibrate, "calibrate", "Saves statistics that --stats can merge and reuse.\n"},
};

constexpr char kFooter[] =
    "Exit status: 0 done; 1 a gate failed; 2 wrong usage; 3 input that cannot be handled,\n"
    "or output that cannot be written.";

CLI::Option* AddFlag(const OptionRow& flag, CLI::App& app) {
  const std::string name(flag.name);
  const std::string names = (name == "output" ? "-o,--" : name == "quiet" ? "-q,--" : "--") + name;
  if (flag.arity == Arity::kSwitch) return app.add_flag(names)->disable_flag_override();
  if (flag.arity == Arity::kOptionalValue) return app.add_flag(names + "{*}")->take_all();
  // Exactly one value for each use, so that no flag swallows the model's path.
  CLI::Option* option = app.add_option(names)->type_name(flag.value_name)->expected(1);
  option->required(flag.arity == Arity::kRequired || flag.arity == Arity::kRequiredRepeated);
  if (flag.arity == Arity::kRepeated || flag.arity == Arity::kRequiredRepeated) option->take_all();
  return option;
}

}  // namespace

const std::string* CommandLine::Find(std::string_view name) const {
  for (const Setting& setting : settings) {
    if (setting.name == name) return &setting.value;
  }
  return nullptr;
}

CommandLine ParseCommandLine(int argc, const char* const* argv, const std::string& version) {
  const CommandInfo* info = &kCommands[0];
  for (const CommandInfo& other : std::span(kCommands).subspan(1)) {
    if (argc > 1 && other.word == argv[1]) info = &other;
  }
  const int skipped = info->word.empty() ? 0 : 1;
  const std::string program = "quantize_model" + std::string(skipped, ' ') + info->word.data();

  CLI::App app(info->description, program);
  app.footer(kFooter);
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", "quantize_model " + version, "Print the version and exit");
  std::vector<CLI::Option*> models;
  if (info->command == kVerify) {
    models = {app.add_option("REFERENCE")->description("The float model"),
              app.add_option("CANDIDATE")->description("The model to judge")};
  } else {
    models = {app.add_option("MODEL")->description("A .tflite file")};
  }
  for (CLI::Option* model : models) model->required();
  std::vector<std::pair<const OptionRow*, CLI::Option*>> options;
  for (const api::OptionGroup& group : api::OptionGroups()) {
    for (const OptionRow& flag : group.rows) {
      if ((flag.commands & info->command) == 0) continue;
      options.emplace_back(&flag, AddFlag(flag, app)->description(flag.help)->group(group.title));
    }
  }

  CommandLine line;
  line.command = info->command;
  try {
    app.parse(argc - skipped, argv + skipped);
  } catch (const CLI::CallForVersion& request) {
    line.help = std::string(request.what()) + "\n";
  } catch (const CLI::Success&) {
    line.help = app.help();
  } catch (const CLI::ParseError& error) {
    line.usage_error = std::string(error.what()) + "; see " + program + " --help";
  }
  for (const CLI::Option* model : models) {
    line.models.insert(line.models.end(), model->results().begin(), model->results().end());
  }
  for (const auto& [flag, option] : options) {
    for (const std::string& value : option->results())
      line.settings.push_back({std::string(flag->name), value});
  }
  return line;
}

}  // namespace tflq::cli
