#ifndef TFLQ_API_OPTION_TABLE_H_
#define TFLQ_API_OPTION_TABLE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tflq/options.h"

// The one list of options. The command line, SetOption, the C interface, Python's keywords and the
// spelling of options in messages all come from it.

namespace tflq::api {

// As bits, so that an option can list its commands.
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

enum class ValueKind {
  kBoolean,
  kInteger,
  kNumber,
  kSize,        // a number of bytes, such as 300K
  kWord,        // one of Binding::words
  kText,        // any text
  kStructured,  // text with a syntax of its own, such as NAME=VALUE
  kInputPath,
  kOutputPath,
};

// The spelling of an enumerator.
struct Word {
  template <typename Enum>
  constexpr Word(std::string_view spelling, Enum enumerator)
      : text(spelling), value(static_cast<int>(enumerator)) {}

  std::string_view text;
  int value;
};

// What an option's text means, and where it goes. api/option_values.h makes these.
struct Binding {
  ValueKind kind = ValueKind::kText;
  // Null for a flag that only the command line has, and that tools/ acts on itself.
  absl::Status (*set)(Options& options, const std::string& text) = nullptr;
  std::span<const Word> words = {};
  // For a flag that names the file of a document.
  std::optional<Document> document = {};
};

struct OptionRow {
  // The flag without its dashes. Rows may share a name where commands need different help.
  std::string_view name;
  const char* value_name;
  Arity arity;
  // 0 for an option that only the libraries have.
  unsigned commands;
  Binding binding;
  const char* help;
};

struct OptionGroup {
  const char* title;
  std::span<const OptionRow> rows;
};

std::span<const OptionGroup> OptionGroups();

// The first row with this name, or null.
const OptionRow* FindOption(std::string_view name);
// The flag that writes a document, such as "report".
std::string_view DocumentName(Document document);

}  // namespace tflq::api

#endif  // TFLQ_API_OPTION_TABLE_H_
