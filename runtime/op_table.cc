#include "runtime/op_table.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"

namespace tflq {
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
      if (!((micro ? op.micro : op.litert) & (type == DType::kInt8 ? kInt8 : kInt16))) continue;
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

}  // namespace

std::string OperatorTable(std::span<const OpDef> ops) {
  std::set<std::pair<std::string, std::string>> rows;
  for (const OpDef& op : ops) {
    rows.emplace(op.code == OpCode::kCustom ? op.custom_name + " (custom)" : OpCodeName(op.code),
                 Cat(Forms(op.litert), " | ", Forms(op.micro), " | ", Scales(op)));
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

}  // namespace tflq
