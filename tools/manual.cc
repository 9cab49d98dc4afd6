#include "tools/manual.h"

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "tools/commands.h"

namespace tflq::cli {
namespace {

// The zero-width character keeps a leading dot or quote from being read as a request.
std::string Roff(std::string_view text) {
  return "\\&" + absl::StrReplaceAll(Piece(text), {{"\\", "\\e"}, {"-", "\\-"}, {"\n", " "}});
}

std::string_view NameOf(const CommandInfo& info) {
  return info.word.empty() ? "the main command" : info.word;
}

std::string FlagEntry(const api::OptionRow& flag) {
  std::string entry = ".TP\n";
  if (const char letter = ShortName(flag))
    entry += Cat("\\fB\\-", std::string(1, letter), "\\fR, ");
  entry += Cat("\\fB\\-\\-", Roff(flag.name), "\\fR");
  if (TakesValue(flag)) entry += Cat(" \\fI", Roff(flag.value_name), "\\fR");
  if (flag.arity == api::Arity::kOptionalValue) entry += "[=\\fIVALUE\\fR]";
  std::string commands;
  for (const CommandInfo& info : kCommands) {
    if ((flag.commands & info.command) != 0)
      commands += Cat(commands.empty() ? "" : ", ", NameOf(info));
  }
  const bool required =
      flag.arity == api::Arity::kRequired || flag.arity == api::Arity::kRequiredRepeated;
  return Cat(entry, "\n", Roff(flag.help), "\n.br\n",
             required ? "Required by: " : "For: ", commands, ".\n");
}

std::string GroupSection(const api::OptionGroup& group) {
  std::string entries;
  for (const api::OptionRow& flag : group.rows) {
    if (flag.commands != 0) entries += FlagEntry(flag);
  }
  return entries.empty() ? "" : Cat(".SS ", Roff(group.title), "\n", entries);
}

}  // namespace

std::string ManualPage(const std::string& version) {
  std::string page = Cat(".TH QUANTIZE_MODEL 1 \"\" \"tflq ", version, "\"\n.nh\n.ad l\n.SH NAME\n",
                         "quantize_model \\- post-training quantizer for TensorFlow Lite models\n",
                         ".SH SYNOPSIS\n");
  for (const CommandInfo& info : kCommands) {
    page +=
        Cat(".TP\n\\fBquantize_model", info.word.empty() ? "" : " ", info.word,
            "\\fR [\\fIOPTIONS\\fR] \\fI", info.operands, "\\fR\n", Roff(info.description), "\n");
  }
  page += ".SH OPTIONS\n";
  for (const api::OptionGroup& group : api::OptionGroups()) page += GroupSection(group);
  return Cat(page, GroupSection(ProgramFlags()), ".SH EXIT STATUS\n", Roff(kExitStatuses),
             "\n.SH EXAMPLE\n", Roff("quantize_model --calib data/ model.tflite"),
             "\n.PP\nwrites model_int8.tflite.\n.SH SEE ALSO\n",
             "The pages in share/doc/tflq, starting with cli.md.\n");
}

}  // namespace tflq::cli
