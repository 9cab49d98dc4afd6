#ifndef TFLQ_TOOLS_COMMANDS_H_
#define TFLQ_TOOLS_COMMANDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "api/option_table.h"

// What the parser, the manual page and the completions know of the command line, beside the table
// of options.

namespace tflq::cli {

using api::Command;
using enum api::Command;

struct CommandInfo {
  Command command;
  // Empty for the main command.
  std::string_view word;
  std::string_view operands;
  std::string_view description;
};

inline constexpr CommandInfo kCommands[] = {
    {kQuantize, "", "MODEL",
     "Quantizes a float TensorFlow Lite model, then reads the result back and verifies it."},
    {kVerify, "verify", "REFERENCE CANDIDATE",
     "Compares two models on data, whoever made them, and applies gates."},
    {kRun, "run", "MODEL", "Runs a model, and saves its outputs in their stored types as .npz."},
    {kInspect, "inspect", "MODEL", "Describes a model's signatures, operators and quantization."},
    {kCalibrate, "calibrate", "MODEL", "Saves statistics that --stats can merge and reuse."},
};

inline constexpr char kExitStatuses[] =
    "0 done; 1 a gate failed; 2 wrong usage; 3 input that cannot be handled,\n"
    "or output that cannot be written.";

// The flags that print something about the program itself, and do nothing else.
const api::OptionGroup& ProgramFlags();

// The flags of one command, ending with ProgramFlags().
std::vector<const api::OptionRow*> FlagsOf(Command command);

// 'o' for --output, or 0.
char ShortName(const api::OptionRow& flag);

// Whether the next argument is the flag's value.
inline bool TakesValue(const api::OptionRow& flag) {
  return flag.arity != api::Arity::kSwitch && flag.arity != api::Arity::kOptionalValue;
}

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_COMMANDS_H_
