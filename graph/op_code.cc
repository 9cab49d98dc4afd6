#include "graph/op_code.h"

#include <utility>

namespace tflq {
namespace {

constexpr std::pair<OpCode, std::string_view> kNames[] = {
#define TFLQ_ROW(name, value, text) {OpCode::name, text},
    TFLQ_FOR_EACH_OP_CODE(TFLQ_ROW)
#undef TFLQ_ROW
};

}  // namespace

std::string OpCodeName(OpCode code) {
  for (const auto& [known, name] : kNames) {
    if (known == code) return std::string(name);
  }
  return "BUILTIN_" + std::to_string(static_cast<int32_t>(code));
}

std::optional<OpCode> ParseOpCode(std::string_view name) {
  for (const auto& [code, known] : kNames) {
    if (known == name) return code;
  }
  return std::nullopt;
}

}  // namespace tflq
