#ifndef TFLQ_TOOLS_COMMAND_LINE_H_
#define TFLQ_TOOLS_COMMAND_LINE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tflq::cli {

// As bits, so that a flag can list its commands.
enum Command : unsigned {
  kQuantize = 1 << 0,
  kVerify = 1 << 1,
  kRun = 1 << 2,
  kInspect = 1 << 3,
  kCalibrate = 1 << 4,
};

enum class Arity {
  kOnce,
  kRepeated,
  kRequired,
  kRequiredRepeated,
  kSwitch,         // gives "true"
  kOptionalValue,  // --flag gives "*", and --flag=VALUE the value
};

struct Flag {
  const char* name;
  const char* placeholder;
  Arity arity;
  unsigned commands;
  const char* help;
};

struct FlagGroup {
  const char* title;
  std::span<const Flag> flags;
};

std::span<const FlagGroup> FlagGroups();

struct Setting {
  std::string name;
  std::string value;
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

CommandLine ParseCommandLine(int argc, const char* const* argv, const std::string& version);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_COMMAND_LINE_H_
