#include "tools/commands.h"

#include "tools/completion.h"

namespace tflq::cli {

const api::OptionGroup& ProgramFlags() {
  using enum api::Arity;
  constexpr unsigned kAll = ~0U;
  static constexpr api::Word kShells[] = {
      {"bash", Shell::kBash}, {"zsh", Shell::kZsh}, {"fish", Shell::kFish}};
  static constexpr api::OptionRow kRows[] = {
      {"help", "", kSwitch, kAll, {}, "Print this help message and exit"},
      {"version", "", kSwitch, kAll, {}, "Print the version and exit"},
      {"licenses", "", kSwitch, kQuantize, {}, "Print the licences of what the program contains"},
      {"manual", "", kSwitch, kQuantize, {}, "Print the manual page, for man"},
      {"completion",
       "SHELL",
       kOnce,
       kQuantize,
       {api::ValueKind::kWord, nullptr, kShells},
       "Print the completion script for bash, zsh or fish"},
  };
  static constexpr api::OptionGroup kGroup = {"About the program", kRows};
  return kGroup;
}

std::vector<const api::OptionRow*> FlagsOf(Command command) {
  std::vector<const api::OptionRow*> flags;
  const auto add = [&](const api::OptionGroup& group) {
    for (const api::OptionRow& flag : group.rows) {
      if ((flag.commands & command) != 0) flags.push_back(&flag);
    }
  };
  for (const api::OptionGroup& group : api::OptionGroups()) add(group);
  add(ProgramFlags());
  return flags;
}

char ShortName(const api::OptionRow& flag) {
  return flag.name == "output" || flag.name == "quiet" || flag.name == "help" ? flag.name[0] : '\0';
}

}  // namespace tflq::cli
