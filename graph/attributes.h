#ifndef TFLQ_GRAPH_ATTRIBUTES_H_
#define TFLQ_GRAPH_ATTRIBUTES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tflq {

// An operator's option table, by the field names of the schema. Booleans and enums are integers.
// The reader fills in every scalar field, defaults included, and the writer gives the schema's
// default to fields that are not set.
class Attributes {
 public:
  using Value =
      std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<float>>;
  using Field = std::pair<std::string, Value>;

  Attributes() = default;
  explicit Attributes(std::string table) : table_(std::move(table)) {}

  // "Conv2DOptions", or empty for an operator without options.
  const std::string& table() const { return table_; }
  const std::vector<Field>& fields() const { return fields_; }

  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  int64_t Int(std::string_view name, int64_t absent = 0) const;
  bool Bool(std::string_view name, bool absent = false) const { return Int(name, absent) != 0; }
  float Float(std::string_view name, float absent = 0) const;
  std::string Text(std::string_view name) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<float> Floats(std::string_view name) const;

  Attributes& Set(std::string_view name, Value value);

  friend bool operator==(const Attributes&, const Attributes&) = default;

 private:
  const Value* Find(std::string_view name) const;

  std::string table_;
  std::vector<Field> fields_;
};

// Values of the "fused_activation_function" and "padding" fields.
enum class Activation { kNone, kRelu, kReluN1To1, kRelu6, kTanh, kSignBit };
enum class Padding { kSame, kValid };

}  // namespace tflq

#endif  // TFLQ_GRAPH_ATTRIBUTES_H_
