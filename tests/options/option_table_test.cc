#include "api/option_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "api/spelling.h"
#include "base/status.h"

namespace tflq::api {
namespace {

namespace fs = std::filesystem;

std::string ReadText(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<OptionRow> AllRows() {
  std::vector<OptionRow> rows;
  for (const OptionGroup& group : OptionGroups()) {
    rows.insert(rows.end(), group.rows.begin(), group.rows.end());
  }
  return rows;
}

struct SourceLine {
  std::string place;
  std::string text;
};

// Of the layers below api/, without the lines that are only comments.
std::vector<SourceLine> LowerLayerLines() {
  std::vector<SourceLine> lines;
  for (const char* layer : {"base", "kernels", "graph", "schema", "runtime", "calibration", "data",
                            "verification", "converter"}) {
    for (const fs::path& path :
         fs::recursive_directory_iterator(fs::path(TFLQ_SOURCE_DIR) / layer)) {
      const fs::path type = path.extension();
      if (type != ".cc" && type != ".h" && type != ".js" && type != ".html") continue;
      if (path.filename() == "option_mention.h") continue;
      std::ifstream file(path);
      int number = 0;
      for (std::string text; std::getline(file, text);) {
        ++number;
        if (text.find("//") == text.find_first_not_of(' ')) continue;
        lines.push_back({Cat(path.string(), ":", number), text});
      }
    }
  }
  return lines;
}

// Two dashes after a quote or a space, inside a string or in a page's text.
bool SpellsFlag(const SourceLine& line) {
  bool quoted = line.place.find(".html:") != std::string::npos;
  for (size_t i = 0; i < line.text.size(); ++i) {
    const std::string_view rest = std::string_view(line.text).substr(i);
    if (!quoted && rest.starts_with("//")) break;
    if (rest.starts_with('\\') || rest.starts_with("'\"'")) {
      ++i;
    } else if (rest.starts_with('"') || rest.starts_with('`')) {
      quoted = !quoted;
    } else if (quoted && rest.starts_with("--") && i > 0 &&
               std::string_view("\"` (").find(line.text[i - 1]) != std::string_view::npos &&
               !rest.starts_with("---") && !rest.starts_with("-- ")) {
      return true;
    }
  }
  return false;
}

TEST(OptionTable, LowerLayersSpellNoFlag) {
  EXPECT_TRUE(SpellsFlag({"a.cc:1", R"(Cat("FAILED --", name))"}));
  EXPECT_TRUE(SpellsFlag({"a.cc:1", R"(return Misuse("--mode is wrong");)"}));
  EXPECT_FALSE(SpellsFlag({"a.cc:1", R"(Use("a", --count);  // as "--mode" asks)"}));
  for (const SourceLine& line : LowerLayerLines()) {
    EXPECT_FALSE(SpellsFlag(line)) << line.place << " should use TFLQ_OPTION";
  }
}

TEST(OptionTable, HasEveryOptionThatTheSourcesMention) {
  // The formatter may break a line inside a mention.
  std::string code;
  for (const SourceLine& line : LowerLayerLines()) code += line.text;
  std::erase(code, ' ');
  int mentions = 0;
  for (const std::string_view opening : {std::string_view("TFLQ_OPTION("), kMentionOpen}) {
    for (size_t at = 0; (at = code.find(opening, at)) != std::string::npos; ++mentions) {
      at += opening.size();
      const std::string id = code.substr(at, code.find_first_of(")}", at) - at);
      EXPECT_TRUE(SpellOptions(Cat(kMentionOpen, id, kMentionClose)).starts_with("--")) << id;
    }
  }
  EXPECT_GT(mentions, 50);
}

TEST(OptionTable, SpellsOnlyWhatItHas) {
  EXPECT_EQ(SpellOptions("give " TFLQ_OPTION(io_type) " or " TFLQ_OPTION(std)),
            "give --io-type or --std");
  EXPECT_EQ(SpellOptions(TFLQ_OPTION(unheard_of) "{option:" TFLQ_OPTION(mode) "{option:mode"),
            "{option:unheard_of}{option:--mode{option:mode");
}

TEST(OptionTable, RowsAgreeWithThemselves) {
  for (const OptionRow& row : AllRows()) {
    EXPECT_EQ(row.arity == Arity::kSwitch, row.binding.kind == ValueKind::kBoolean) << row.name;
    for (const Word& word : row.binding.words) {
      Options options;
      EXPECT_TRUE(SetOption(options, row.name, word.text).ok()) << row.name;
      EXPECT_NE(std::string_view(row.help).find(word.text), std::string_view::npos) << row.name;
    }
  }
}

std::string PythonLiteral(const std::vector<std::string_view>& words) {
  std::string list;
  for (const std::string_view word : words) list += Cat(list.empty() ? "\"" : ", \"", word, "\"");
  return Cat("Literal[", list, "]");
}

// Empty for the kinds that Python takes richer values for; _types.py lists those.
std::string PythonType(const OptionRow& row) {
  std::vector<std::string_view> words;
  for (const Word& word : row.binding.words) words.push_back(word.text);
  switch (row.binding.kind) {
    case ValueKind::kBoolean:
      return "bool";
    case ValueKind::kInteger:
      return "int";
    case ValueKind::kNumber:
      return "float";
    case ValueKind::kSize:
      return "int | str";
    case ValueKind::kWord:
      return PythonLiteral(words);
    case ValueKind::kText:
      return row.arity == Arity::kRepeated ? "str | Sequence[str]" : "str";
    case ValueKind::kOutputPath:
      return "str | PathLike[str]";
    case ValueKind::kInputPath:
    case ValueKind::kStructured:
      break;
  }
  return "";
}

std::string PythonFlags() {
  std::vector<std::string_view> documents;
  std::string fields;
  for (const OptionRow& row : AllRows()) {
    if (row.binding.document) documents.push_back(row.name);
    std::string keyword(row.name);
    std::ranges::replace(keyword, '-', '_');
    const std::string type = PythonType(row);
    const std::string line = Cat("    ", keyword, ": ", type, "\n");
    if (row.binding.set && !type.empty() && fields.find(line) == std::string::npos) fields += line;
  }
  return Cat(
      R"("""Made from api/option_table.cc by options_test, with TFLQ_UPDATE_DOCS=1. Do not edit."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

# fmt: off
Document: TypeAlias = )",
      PythonLiteral(documents), "\n\n\nclass Flags(TypedDict, total=False):\n", fields);
}

TEST(OptionTable, GivesPythonItsKeywords) {
  const fs::path path = fs::path(TFLQ_SOURCE_DIR) / "api/python/tflq/_flags.py";
  if (std::getenv("TFLQ_UPDATE_DOCS") != nullptr) std::ofstream(path) << PythonFlags();
  EXPECT_EQ(ReadText(path), PythonFlags()) << "run this test with TFLQ_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace tflq::api
