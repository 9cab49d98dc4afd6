#ifndef TFLQ_TOOLS_COMMAND_LINE_H_
#define TFLQ_TOOLS_COMMAND_LINE_H_

#include <string>
#include <string_view>
#include <vector>

#include "tools/commands.h"

namespace tflq::cli {

struct Setting {
  std::string name;
  std::string value;

  const api::Binding& binding() const { return api::FindOption(name)->binding; }
};

struct CommandLine {
  Command command = kQuantize;
  std::vector<std::string> models;
  // Each use of a flag.
  std::vector<Setting> settings;
  // With either of these set, there is nothing to do but print it.
  std::string help;
  std::string usage_error;

  // The value of a flag that is given at most once, or null.
  const std::string* Find(std::string_view name) const;
};

CommandLine ParseCommandLine(const std::vector<std::string>& arguments, const std::string& version);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_COMMAND_LINE_H_
