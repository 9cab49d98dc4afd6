#include "tools/command_line.h"

#include <CLI/CLI.hpp>

#include "tools/completion.h"
#include "tools/manual.h"

namespace tflq::cli {
namespace {

using api::Arity;
using api::OptionRow;

constexpr char kOverview[] =
    "\n"
    "  quantize_model --calib data/ model.tflite    writes model_int8.tflite\n"
    "  quantize_model verify REFERENCE CANDIDATE    compares two models on data\n"
    "  quantize_model run MODEL                     saves a model's outputs\n"
    "  quantize_model inspect MODEL                 describes a model\n"
    "  quantize_model calibrate MODEL               saves statistics for --stats\n\n"
    "Each command has its own --help.\n";

constexpr unsigned char kLicenses[] = {
#include "licenses.inc"
};

CLI::Option* AddFlag(const OptionRow& flag, CLI::App& app) {
  std::string names = "--" + std::string(flag.name);
  if (const char letter = ShortName(flag)) names = std::string{'-', letter, ','} + names;
  if (flag.arity == Arity::kSwitch) return app.add_flag(names)->disable_flag_override();
  if (flag.arity == Arity::kOptionalValue) return app.add_flag(names + "{*}")->take_all();
  // Exactly one value for each use, so that no flag swallows the model's path.
  CLI::Option* option = app.add_option(names)->type_name(flag.value_name)->expected(1);
  option->required(flag.arity == Arity::kRequired || flag.arity == Arity::kRequiredRepeated);
  if (flag.arity == Arity::kRepeated || flag.arity == Arity::kRequiredRepeated) option->take_all();
  return option;
}

// What one of ProgramFlags() prints.
std::string AboutProgram(const OptionRow& flag, const std::string& value, const CLI::App& app,
                         const std::string& version) {
  if (flag.name == "help") return app.help();
  if (flag.name == "version") return "quantize_model " + version + "\n";
  if (flag.name == "licenses") return {std::begin(kLicenses), std::end(kLicenses)};
  if (flag.name == "manual") return ManualPage(version);
  for (const api::Word& shell : flag.binding.words) {
    if (shell.text == value) return CompletionScript(static_cast<Shell>(shell.value));
  }
  throw CLI::ValidationError("--completion", "'" + value + "' is not bash, zsh or fish");
}

// These flags end the parsing at once, so that they need no model.
void AddProgramFlags(Command command, const std::string& version, CLI::App& app) {
  app.set_help_flag();
  for (const OptionRow& flag : ProgramFlags().rows) {
    if ((flag.commands & command) == 0) continue;
    AddFlag(flag, app)
        ->description(flag.help)
        ->group(ProgramFlags().title)
        ->trigger_on_parse()
        ->each([&](const std::string& value) {
          throw CLI::CallForVersion(AboutProgram(flag, value, app, version), 0);
        });
  }
}

}  // namespace

const std::string* CommandLine::Find(std::string_view name) const {
  for (const Setting& setting : settings) {
    if (setting.name == name) return &setting.value;
  }
  return nullptr;
}

CommandLine ParseCommandLine(const std::vector<std::string>& arguments,
                             const std::string& version) {
  const CommandInfo* info = &kCommands[0];
  for (const CommandInfo& other : std::span(kCommands).subspan(1)) {
    if (arguments.size() > 1 && other.word == arguments[1]) info = &other;
  }
  const int skipped = info->word.empty() ? 0 : 1;
  const std::string program = "quantize_model" + std::string(skipped, ' ') + info->word.data();

  CLI::App app(std::string(info->description) + "\n" + (info->word.empty() ? kOverview : ""),
               program);
  // On Windows the parser would take a path such as /data/model.tflite for a flag.
  app.allow_windows_style_options(false);
  app.footer(std::string("Exit status: ") + kExitStatuses);
  app.get_formatter()->column_width(34);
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
  AddProgramFlags(info->command, version, app);

  CommandLine line;
  line.command = info->command;
  try {
    // CLI11 takes the arguments from the back.
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - 1 - skipped));
  } catch (const CLI::CallForVersion& request) {
    line.help = request.what();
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
