#include "tools/completion.h"

#include <span>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "tools/commands.h"

namespace tflq::cli {
namespace {

constexpr std::span<const CommandInfo> kNamedCommands = std::span(kCommands).subspan(1);

// A program of the user's is text in the table, since it may have arguments.
bool TakesPath(const api::OptionRow& flag) {
  return flag.binding.kind == api::ValueKind::kInputPath ||
         flag.binding.kind == api::ValueKind::kOutputPath || flag.name == "metric-program";
}

std::string WordsOf(const api::OptionRow& flag) {
  std::string words;
  for (const api::Word& word : flag.binding.words)
    words += Cat(words.empty() ? "" : " ", word.text);
  return words;
}

std::string CommandWords() {
  std::string words;
  for (const CommandInfo& info : kNamedCommands) words += Cat(words.empty() ? "" : " ", info.word);
  return words;
}

// The branches of a shell's `case` over the first argument. The main command takes all the rest.
std::string CommandCases(std::string (*body)(Command)) {
  std::string cases;
  for (const CommandInfo& info : kNamedCommands) {
    cases += Cat("    ", info.word, ")\n", body(info.command), "      ;;\n");
  }
  return Cat(cases, "    *)\n", body(kQuantize), "      ;;\n");
}

std::string BashCase(Command command) {
  std::string names;
  std::string values;
  for (const api::OptionRow* flag : FlagsOf(command)) {
    names += Cat(" --", flag->name);
    if (!TakesValue(*flag) || TakesPath(*flag)) continue;
    values += Cat("        --", flag->name, ") words='", WordsOf(*flag), "' paths= ;;\n");
  }
  return Cat("      flags='", names, "'\n      case $previous in\n", values, "      esac\n");
}

// Bash splits --flag=VALUE into three words, and macOS still has its version 3.
std::string BashScript() {
  return Cat(R"(_quantize_model() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local flags words= paths=yes line
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  case ${COMP_WORDS[1]} in
)",
             CommandCases(BashCase), R"(  esac
  if [[ $current == -* && $paths ]]; then
    words=$flags paths=
  elif ((COMP_CWORD == 1)); then
    words=')",
             CommandWords(), R"('
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
  if [[ $paths ]]; then
    while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -f -- "$current")
  fi
}
complete -o filenames -F _quantize_model quantize_model
)");
}

std::string ZshCase(Command command) {
  std::string text = command == kQuantize ? "" : "      shift words && ((CURRENT--))\n";
  text += "      _arguments \\\n";
  for (const api::OptionRow* flag : FlagsOf(command)) {
    const std::string help =
        absl::StrReplaceAll(flag->help, {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}, {"\n", " "}});
    const std::string action = TakesPath(*flag)              ? "_files"
                               : flag->binding.words.empty() ? " "
                                                             : Cat("(", WordsOf(*flag), ")");
    const std::string value = TakesValue(*flag) ? Cat(":", flag->name, ":", action) : "";
    text +=
        Cat("        '*--", flag->name, value.empty() ? "" : "=", "[", help, "]", value, "' \\\n");
  }
  text += "        '*:file:_files' && found=0\n";
  if (command == kQuantize)
    text += Cat("      ((CURRENT == 2)) && compadd ", CommandWords(), " && found=0\n");
  return text;
}

// It works both as a file in fpath and when it is sourced.
std::string ZshScript() {
  return Cat("#compdef quantize_model\n_quantize_model() {\n  local found=1\n  case $words[2] in\n",
             CommandCases(ZshCase), R"(  esac
  return found
}
if [[ $funcstack[1] == _quantize_model ]]; then
  _quantize_model "$@"
else
  compdef _quantize_model quantize_model
fi
)");
}

std::string FishQuoted(std::string_view text) {
  return Cat("'", absl::StrReplaceAll(Piece(text), {{"\\", "\\\\"}, {"'", "\\'"}, {"\n", " "}}),
             "'");
}

std::string FishScript() {
  constexpr char kStart[] = "complete -c quantize_model -n ";
  std::string script;
  for (const CommandInfo& info : kCommands) {
    if (!info.word.empty()) {
      script += Cat(kStart, "'test (count (commandline -opc)) = 1' -a ", info.word, " -d ",
                    FishQuoted(info.description), "\n");
    }
    const std::string condition =
        info.word.empty() ? Cat("'not __fish_seen_subcommand_from ", CommandWords(), "'")
                          : Cat("'__fish_seen_subcommand_from ", info.word, "'");
    for (const api::OptionRow* flag : FlagsOf(info.command)) {
      script += Cat(kStart, condition, " -l ", flag->name, " -d ", FishQuoted(flag->help));
      if (const char letter = ShortName(*flag)) script += Cat(" -s ", std::string(1, letter));
      if (TakesValue(*flag))
        script += TakesPath(*flag) ? " -r" : Cat(" -x -a '", WordsOf(*flag), "'");
      script += "\n";
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(Shell shell) {
  return shell == Shell::kBash ? BashScript() : shell == Shell::kZsh ? ZshScript() : FishScript();
}

}  // namespace tflq::cli
