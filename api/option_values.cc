#include "api/option_values.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "api/bridge.h"
#include "base/file.h"
#include "converter/recipe/recipe.h"

namespace tflq::api {

absl::StatusOr<int> ParseWord(const std::string& text, std::span<const Word> words) {
  std::string known;
  for (const Word& word : words) {
    if (word.text == text) return word.value;
    known += Cat(known.empty() ? "" : ", ", word.text);
  }
  return Misuse("'", text, "' is not one of ", known);
}

absl::StatusOr<int64_t> ParseSize(const std::string& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},     {"b", 1},        {"k", 0x1p10}, {"kib", 0x1p10}, {"kb", 1e3}, {"m", 0x1p20},
      {"mb", 1e6}, {"mib", 0x1p20}, {"g", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9}};
  const size_t end = text.find_last_of("0123456789") + 1;
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(end)));
  double number = 0;
  if (absl::SimpleAtod(text.substr(0, end), &number) && number >= 0) {
    for (const auto& [name, factor] : kUnits) {
      if (name == unit && number * factor < 0x1p62) return static_cast<int64_t>(number * factor);
    }
  }
  return Misuse("'", text, "' is not a size such as 20000, 300K or 1.5M");
}

absl::Status Parse(const std::string& text, bool& value) {
  constexpr Word kTruthValues[] = {{"true", true}, {"false", false}};
  TFLQ_ASSIGN_OR_RETURN(value, ParseWord(text, kTruthValues));
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, std::string& value) {
  // An empty value is most often a shell variable that was never set.
  if (text.empty()) return Misuse("the value is empty");
  value = text;
  return absl::OkStatus();
}

absl::Status Parse(const std::string& path, Data& data) { return Parse(path, data.path); }

absl::Status Parse(const std::string& text, Pin& pin) {
  const size_t equals = text.rfind('=');
  const size_t comma = text.rfind(',');
  if (equals == std::string::npos || comma == std::string::npos || comma < equals) {
    return Misuse("'", text, "' is not NAME=SCALE,ZERO_POINT");
  }
  pin.name = text.substr(0, equals);
  TFLQ_RETURN_IF_ERROR(Parse(text.substr(equals + 1, comma - equals - 1), pin.scale));
  return Parse(text.substr(comma + 1), pin.zero_point);
}

absl::Status Parse(const std::string& text, State& state) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return Misuse("'", text, "' is not OUTPUT=INPUT");
  state = {text.substr(0, equals), text.substr(equals + 1)};
  return absl::OkStatus();
}

absl::Status Parse(const std::string& path, Blob& blob) {
  TFLQ_ASSIGN_OR_RETURN(Bytes bytes, ReadFile(path));
  blob = ToBlob(std::move(bytes), path);
  return absl::OkStatus();
}

template <typename T>
static absl::Status ParseList(const std::string& text, std::vector<T>& values) {
  std::vector<T> parsed;
  for (absl::string_view piece : absl::StrSplit(text, ',')) {
    TFLQ_RETURN_IF_ERROR(Parse(std::string(piece), parsed.emplace_back()));
  }
  values = std::move(parsed);
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, std::vector<float>& values) {
  return ParseList(text, values);
}

absl::Status Parse(const std::string& text, std::vector<int32_t>& values) {
  return ParseList(text, values);
}

absl::Status SetRecipe(Options& options, const std::string& path) {
  const absl::StatusOr<Bytes> bytes = ReadFile(path);
  if (bytes.ok()) {
    options.recipe.emplace(bytes->span().begin(), bytes->span().end());
  } else if (IsRecipeName(path)) {
    options.recipe = path;
  } else if (path.find_first_of("./") != std::string::npos) {
    return bytes.status();
  } else {
    return absl::Status(bytes.status().code(),
                        Cat(std::string(bytes.status().message()),
                            "; nor is it the name of a recipe, such as dynamic_wi4b32_afp32"));
  }
  options.recipe_name = path;
  return absl::OkStatus();
}

absl::Status SetShard(Options& options, const std::string& text) {
  const size_t slash = text.find('/');
  if (slash == std::string::npos) return Misuse("'", text, "' is not I/N");
  TFLQ_RETURN_IF_ERROR(Parse(text.substr(0, slash), options.shard));
  return Parse(text.substr(slash + 1), options.shard_count);
}

absl::Status SetLimit(Options& options, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return Misuse("'", text, "' is not NAME=VALUE");
  TFLQ_ASSIGN_OR_RETURN(options.limits[text.substr(0, equals)], ParseSize(text.substr(equals + 1)));
  return absl::OkStatus();
}

absl::Status AddDocument(Options& options, const std::string& name) {
  std::vector<Word> words;
  for (const OptionGroup& group : OptionGroups()) {
    for (const OptionRow& row : group.rows) {
      if (row.binding.document) words.emplace_back(row.name, *row.binding.document);
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const int document, ParseWord(name, words));
  options.documents.insert(static_cast<Document>(document));
  return absl::OkStatus();
}

inline namespace v1 {

Status SetOption(Options& options, std::string_view name, std::string_view value) {
  return PublicStatus([&] {
    const OptionRow* row = FindOption(name);
    if (row == nullptr || row->binding.set == nullptr) {
      return Misuse("there is no option '", name, "'");
    }
    return Annotate(row->binding.set(options, std::string(value)), Cat("--", name));
  });
}

}  // namespace v1
}  // namespace tflq::api
