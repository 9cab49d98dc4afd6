#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "converter/targets/target.h"
#include "runtime/session.h"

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

}  // namespace

std::string CIdentifier(std::string_view text) {
  std::string name = text.empty() || absl::ascii_isdigit(text[0]) ? "model_" : "";
  for (const char c : text) name += absl::ascii_isalnum(c) ? c : '_';
  return name;
}

std::string CArraySource(std::span<const uint8_t> model, std::string_view symbol) {
  constexpr char kDigits[] = "0123456789abcdef";
  const auto byte = [&](size_t i) {
    return std::string{'0', 'x', kDigits[model[i] >> 4], kDigits[model[i] & 15]};
  };
  std::string text(kOpening);
  Define(text, Cat("unsigned char ", symbol, "[", model.size(), "]"), List(model.size(), byte),
         "alignas(16) ");
  Define(text, Cat("unsigned int ", symbol, "_len"), Cat(model.size()));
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
