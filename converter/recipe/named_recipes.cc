#include <re2/re2.h>

#include "converter/recipe/formats.h"
#include "converter/recipe/recipe.h"

// The recipes that AI Edge Quantizer 0.10 has by name.

namespace tflq {
namespace {

struct NamedForm {
  unsigned weight_bits = 8;
  unsigned block_size = 0;
  // 0 for float.
  unsigned activation_bits = 0;
  bool dequantizes = false;
  bool rotates = false;
  unsigned min_weight_elements = 0;
};

Json RuleFor(const NamedForm& form) {
  Json config = {{"weight_tensor_config",
                  {{"num_bits", form.weight_bits},
                   {"granularity", "CHANNELWISE"},
                   {"block_size", form.block_size}}},
                 {"compute_precision", form.dequantizes ? "FLOAT" : "INTEGER"},
                 {"explicit_dequantize", form.dequantizes},
                 {"min_weight_elements", form.min_weight_elements}};
  if (form.activation_bits != 0) {
    config["activation_tensor_config"] = {{"num_bits", form.activation_bits},
                                          {"symmetric", form.activation_bits == 16}};
  }
  return {{"regex", ".*"},
          {"operation", "*"},
          {"algorithm_key", form.rotates ? "HADAMARD_ROTATION" : "min_max_uniform_quantize"},
          {"op_config", std::move(config)}};
}

// The names spell their forms: "wi4b32" is 4-bit weights in blocks of 32, and "hr" a rotation.
std::optional<NamedForm> FormNamed(const std::string& name) {
  NamedForm form;
  std::string variant;
  if (RE2::FullMatch(name, "dynamic_wi([248])(c|c_hr|b32|b64)_afp32", &form.weight_bits,
                     &variant) ||
      RE2::FullMatch(name, "dynamic_wi([48])_afp32(|_hadamard)", &form.weight_bits, &variant)) {
    form.rotates = variant == "c_hr" || variant == "_hadamard";
    form.block_size = variant == "b32" ? 32 : variant == "b64" ? 64 : 0;
  } else if (RE2::FullMatch(name, "weight_only_wi([48])_afp32", &form.weight_bits) ||
             RE2::FullMatch(name, "default_af32w([48])float", &form.weight_bits)) {
    form.dequantizes = true;
  } else if (name == "dynamic_legacy_wi8_afp32") {
    form.min_weight_elements = 1024;
  } else if (name != "dynamic_wi8_afp32_litertlm" &&
             !RE2::FullMatch(name, "static_wi8_ai(8|16)", &form.activation_bits) &&
             !RE2::FullMatch(name, "default_a(8|16)w8", &form.activation_bits)) {
    return std::nullopt;
  }
  return form;
}

}  // namespace

std::optional<Json> NamedRules(std::string_view name) {
  // Those that it ships as files go by the files' names too.
  constexpr std::string_view kFileEnding = "_recipe.json";
  if (name.ends_with(kFileEnding)) name.remove_suffix(kFileEnding.size());
  const std::optional<NamedForm> form =
      name.size() < 64 ? FormNamed(std::string(name)) : std::nullopt;
  if (!form) return std::nullopt;
  return Json::array({RuleFor(*form)});
}

bool IsBundleRecipeName(std::string_view name) {
  return name.size() < 64 && RE2::FullMatch(std::string(name), "gemma4_mixed48(|_hr|_b32|_b64)");
}

bool IsRecipeName(std::string_view name) { return NamedRules(name) || IsBundleRecipeName(name); }

}  // namespace tflq
