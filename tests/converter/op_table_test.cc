// Holds docs/operators.md against the registry and the tables of kernels.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/str_join.h"
#include "converter/targets/kernel_support.h"
#include "runtime/registry.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

constexpr size_t kLineWidth = 100;

std::string Forms(uint32_t support) {
  constexpr std::pair<Support, const char*> kNames[] = {
      {kFloat, "float"},     {kInt8, "int8"}, {kInt16, "int16"},
      {kDynamic, "dynamic"}, {kInt4, "int4"}, {kBlockwise, "blockwise"}};
  std::vector<std::string> forms;
  for (const auto& [form, name] : kNames) {
    if (!(support & form)) continue;
    forms.push_back(
        Cat(name, form == kInt4 && (support & kInt4PerTensorOnly) ? " per tensor" : ""));
  }
  return forms.empty() ? "-" : absl::StrJoin(forms, ", ");
}

const char* RuleName(ScaleRule rule) {
  return rule == ScaleRule::kSame ? "same" : rule == ScaleRule::kFixed ? "fixed" : "free";
}

// The rule of the first integer form, then the forms that depart from it.
std::string Scales(const OpDef& op) {
  std::string text;
  const char* usual = nullptr;
  for (const Runtime runtime : {Runtime::kLiteRt, Runtime::kMicro}) {
    const bool micro = runtime == Runtime::kMicro;
    for (const DType type : {DType::kInt8, DType::kInt16}) {
      if (!(KernelsOf(runtime).FormsOf(op) & (type == DType::kInt8 ? kInt8 : kInt16))) continue;
      const char* rule =
          RuleName(op.scale_rule_for ? op.scale_rule_for(type, runtime) : op.scale_rule);
      if (!usual) {
        text = usual = rule;
      } else if (std::string_view(rule) != usual) {
        text += Cat("; ", rule, " in ", micro ? "Micro's " : "LiteRT's ", TypeName(type));
      }
    }
  }
  return usual ? text : "-";
}

std::string OperatorTable(std::span<const OpDef> ops) {
  std::set<std::pair<std::string, std::string>> rows;
  for (const OpDef& op : ops) {
    rows.emplace(op.code == OpCode::kCustom ? op.custom_name + " (custom)" : OpCodeName(op.code),
                 Cat(Forms(kLiteRtKernels.FormsOf(op)), " | ", Forms(kMicroKernels.FormsOf(op)),
                     " | ", Scales(op)));
  }
  std::string table = "| Operator | LiteRT | Micro | Scales |\n| --- | --- | --- | --- |\n";
  for (const auto& [name, cells] : rows) table += Cat("| ", name, " | ", cells, " |\n");
  return table;
}

std::string MissingOperators(std::span<const OpDef> ops) {
  constexpr OpCode kCodes[] = {
#define TFLQ_CODE(name, value, text) OpCode::name,
      TFLQ_FOR_EACH_OP_CODE(TFLQ_CODE)
#undef TFLQ_CODE
  };
  std::set<std::string> names;
  for (const OpCode code : kCodes) {
    const bool placeholder =
        code == OpCode::kCustom || code == OpCode::kPlaceholderForGreaterOpCodes;
    if (!placeholder && std::ranges::find(ops, code, &OpDef::code) == ops.end()) {
      names.insert(OpCodeName(code));
    }
  }
  std::string text, line;
  for (const std::string& name : names) {
    if (line.size() + name.size() + 2 > kLineWidth) text += std::exchange(line, "") + '\n';
    line += Cat(line.empty() ? "" : " ", name, name == *names.rbegin() ? "." : ",");
  }
  return text + line + '\n';
}

void FillSection(std::string& page, const std::string& name, const std::string& text) {
  const std::string opening = "<!-- generated: " + name + " -->\n";
  const size_t marker = page.find(opening), end = page.find("<!-- end -->", marker);
  ASSERT_NE(end, std::string::npos) << "the page lacks the section " << name;
  const size_t begin = marker + opening.size();
  page.replace(begin, end - begin, "\n" + text + "\n");
}

TEST(OpTable, ThePageMatchesTheRegistry) {
  const std::string path = TFLQ_SOURCE_DIR "/docs/operators.md";
  std::ostringstream stored;
  stored << std::ifstream(path).rdbuf();
  std::string page = stored.str();
  ASSERT_NO_FATAL_FAILURE(FillSection(page, "table", OperatorTable(AllOps())));
  ASSERT_NO_FATAL_FAILURE(FillSection(page, "missing", MissingOperators(AllOps())));
  if (std::getenv("TFLQ_UPDATE_DOCS")) {
    EXPECT_TRUE(std::ofstream(path) << page << std::flush);
  } else {
    EXPECT_TRUE(page == stored.str()) << path << " is stale; run this with TFLQ_UPDATE_DOCS=1";
  }
}

TEST(OpTable, NoOperatorHasTwoRows) {
  for (const KernelTable* table : {&kLiteRtKernels, &kMicroKernels}) {
    for (const auto* groups : {&table->forms, &table->other_types}) {
      std::set<OpCode> seen;
      for (const KernelTable::Group& group : *groups) {
        for (const OpCode code : group.codes)
          EXPECT_TRUE(seen.insert(code).second) << table->name << " " << OpCodeName(code);
      }
    }
  }
}

TEST(OpTable, EachOperatorIsRegisteredOnceWithAKernel) {
  std::set<std::pair<OpCode, std::string>> seen;
  for (const OpDef& op : AllOps()) {
    EXPECT_TRUE(seen.emplace(op.code, op.custom_name).second) << OpCodeName(op.code);
    EXPECT_TRUE(op.prepare) << OpCodeName(op.code);
  }
}

}  // namespace
}  // namespace tflq::testing
