#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "converter/targets/target.h"
#include "runtime/session.h"
#include "verification/lifted_inputs.h"

namespace tflq {
namespace {

// C++ gives constants internal linkage unless they are declared extern first.
constexpr std::string_view kOpening = R"(/* Written by quantize_model. */

#include <math.h>
#include <stdalign.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
)";
constexpr std::string_view kClosing = "\n#ifdef __cplusplus\n}\n#endif\n";

void Define(std::string& text, std::string_view declaration, std::string_view value,
            std::string_view alignment = "") {
  text += Cat("\nextern const ", declaration, ";\n", alignment, "const ", declaration, " = ", value,
              ";\n");
}

template <typename Format>
std::string List(size_t count, Format format) {
  std::string text = "{";
  for (size_t i = 0; i < count; ++i)
    text.append(i % 16 == 0 ? "\n  " : " ").append(format(i)) += ',';
  return text + "\n}";
}

// Nine digits identify a float.
std::string Literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return absl::StrFormat("%.8ef", value);
}
std::string Literal(std::integral auto value) {
  return std::cmp_equal(value, INT64_MIN) ? "INT64_MIN" : Cat(value);
}

template <typename T>
void DefineVectors(std::string& text, std::string_view type, const std::string& name,
                   const std::vector<Array>& rows) {
  std::string value = "{";
  for (const Array& row : rows) {
    value += List(row.As<T>().size(), [&](size_t i) { return Literal(row.As<T>()[i]); }) + ",";
  }
  Define(text, Cat(type, " ", name, "[", rows.size(), "][", rows[0].As<T>().size(), "]"),
         value + "}");
}

absl::Status DefineVectors(std::string& text, const std::string& name, const std::string& label,
                           const std::vector<Array>& rows) {
  const DType type = rows[0].type;
  for (const Array& row : rows) {
    TFLQ_ENSURE(row.shape == rows[0].shape && !row.bytes.empty(), "golden vectors need '", label,
                "' to have one shape that is not empty");
  }
  text += Cat("\n/* ", CIdentifier(label), ": ", ShapeText(rows[0].shape), " */");
  if (type == DType::kFloat32) {
    DefineVectors<float>(text, "float", name, rows);
  } else if (type == DType::kInt8) {
    DefineVectors<int8_t>(text, "int8_t", name, rows);
  } else if (type == DType::kUint8 || type == DType::kBool) {
    DefineVectors<uint8_t>(text, "uint8_t", name, rows);
  } else if (type == DType::kInt16) {
    DefineVectors<int16_t>(text, "int16_t", name, rows);
  } else if (type == DType::kInt32) {
    DefineVectors<int32_t>(text, "int32_t", name, rows);
  } else if (type == DType::kInt64) {
    DefineVectors<int64_t>(text, "int64_t", name, rows);
  } else {
    return Unsupported("there are no golden vectors for '", label, "', which is ", TypeName(type));
  }
  return absl::OkStatus();
}

// It rounds as the interpreter does with the samples that verify the model.
void DefineFilling(std::string& text, const LiftedInput& lifted, const Tensor& input,
                   std::string_view symbol) {
  constexpr char kFunction[] = R"(
/* Normalizes and quantizes $1 raw values, in the order of the input tensor. */
$0;
$0 {
  for (unsigned long i = 0; i < $1; ++i) {
    const unsigned long channel = $2;
    const float normalized = (raw[i] - $3_mean[channel]) / $3_std[channel];
    const float steps = rintf(normalized / $4) + $5;
    input[i] = ($6)(steps > $8 ? $8 : steps > $7 ? steps : $7);
  }
}
)";
  const std::string name = Cat(symbol, "_input_", lifted.position);
  for (const auto& [suffix, values] : {std::pair("_mean", &lifted.mean), {"_std", &lifted.std}}) {
    Define(text, Cat("float ", name, suffix, "[", values->size(), "]"),
           List(values->size(), [values = values](size_t i) { return Literal((*values)[i]); }));
  }
  const std::string type = Cat(TypeName(input.type), "_t");
  const int64_t run = lifted.RunLength(input.shape);
  text += absl::Substitute(
      kFunction,
      Cat("void ", symbol, "_fill_input_", lifted.position, "(const float *raw, ", type,
          " *input)"),
      input.size(), Cat("i", run > 1 ? Cat(" / ", run) : "", " % ", lifted.mean.size()), name,
      Literal(input.quant.affine().scale), input.quant.affine().zero_point, type,
      BoundsOf(input.type).lo, BoundsOf(input.type).hi);
}

// Keeps the entry's inputs as the interpreter stored them.
class InputRecorder : public Observer {
 public:
  explicit InputRecorder(const Entry& entry) : entry_(entry), rows_(entry.inputs.size()) {}

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    for (size_t i = 0; i < rows_.size() && subgraph == entry_.subgraph; ++i) {
      if (entry_.inputs[i].tensor == tensor) rows_[i].push_back(ToArray(view));
    }
  }
  const std::vector<Array>& rows(size_t input) const { return rows_[input]; }

 private:
  const Entry& entry_;
  std::vector<std::vector<Array>> rows_;
};

// Whether C23, C++20, a compiler or a header in kOpening claims this name.
bool IsReservedName(const std::string& name) {
  constexpr std::string_view kTaken =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
      " co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
      " decltype default delete do double dynamic_cast else enum explicit export extern false float"
      " for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr"
      " operator or or_eq private protected public register reinterpret_cast requires restrict"
      " return short signed sizeof static static_assert static_cast struct switch template this"
      " thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
      " using virtual void volatile while xor xor_eq main std linux unix i386 index NULL NAN"
      " INFINITY HUGE_VAL math_errhandling signgam ";
  // Each also comes with an f or an l at its end.
  constexpr std::string_view kMathFunctions =
      " abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf erfc exp"
      " exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod fpclassify frexp gamma hypot"
      " ilogb isfinite isinf isnan isnormal j0 j1 jn ldexp lgamma llrint llround log log10 log1p"
      " log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint"
      " round scalb scalbln scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma trunc"
      " y0 y1 yn ";
  const auto is_in = [](std::string_view words, std::string_view word) {
    return words.find(Cat(" ", word, " ")) != std::string_view::npos;
  };
  const bool has_suffix = name.ends_with('f') || name.ends_with('l');
  const bool is_type =
      name.ends_with("_t") && (absl::StrContains(name, "int") || absl::StrContains(name, "char") ||
                               name == "float_t" || name == "double_t");
  return is_in(kTaken, name) || is_in(kMathFunctions, name) || is_type ||
         (has_suffix && is_in(kMathFunctions, name.substr(0, name.size() - 1)));
}

}  // namespace

std::string CIdentifier(std::string_view text) {
  std::string name;
  for (const char c : text) name += absl::ascii_isalnum(c) ? c : '_';
  const bool usable = !name.empty() && !absl::ascii_isdigit(name[0]) && !IsReservedName(name);
  return usable ? name : "model_" + name;
}

std::string CArraySource(std::span<const uint8_t> file, const Model& model,
                         std::string_view symbol) {
  constexpr char kDigits[] = "0123456789abcdef";
  const auto byte = [&](size_t i) {
    return std::string{'0', 'x', kDigits[file[i] >> 4], kDigits[file[i] & 15]};
  };
  std::string text(kOpening);
  Define(text, Cat("unsigned char ", symbol, "[", file.size(), "]"), List(file.size(), byte),
         "alignas(16) ");
  Define(text, Cat("unsigned int ", symbol, "_len"), Cat(file.size()));
  const Entry entry = Entries(model).front();
  for (const LiftedInput& lifted : LiftedInputsOf(model, entry)) {
    if (lifted.takes_bytes) continue;
    const int32_t input = entry.inputs[lifted.position].tensor;
    DefineFilling(text, lifted, model.subgraphs[entry.subgraph].tensors[input], symbol);
  }
  return text.append(kClosing);
}

absl::StatusOr<std::string> GoldenSource(Target target, const Model& quantized,
                                         std::span<const Sample> samples, std::string_view symbol,
                                         const RuntimeOptions& options) {
  if (samples.empty()) return Misuse("golden vectors need data; give it with " TFLQ_OPTION(calib));
  RuntimeOptions runtime = options;
  runtime.rounding = DescriptionOf(target).runtime;
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(quantized, runtime));
  const Entry entry = Entries(quantized).front();
  InputRecorder inputs(entry);
  Session session(program);
  session.SetObserver(&inputs);
  std::vector<std::vector<Array>> outputs(entry.outputs.size());
  for (const Sample& sample : samples) {
    TFLQ_RETURN_IF_ERROR(session.Run(entry, sample));
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].push_back(ToArray(session.Output(entry, i)));
  }
  std::string text(kOpening);
  Define(text, Cat("unsigned int ", symbol, "_samples"), Cat(samples.size()));
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(
        DefineVectors(text, Cat(symbol, "_input_", i), entry.inputs[i].name, inputs.rows(i)));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(
        DefineVectors(text, Cat(symbol, "_output_", i), entry.outputs[i].name, outputs[i]));
  }
  return text.append(kClosing);
}

}  // namespace tflq
