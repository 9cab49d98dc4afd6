#include <algorithm>
#include <cstring>
#include <limits>

#include "base/range.h"
#include "graph/edit.h"
#include "tests/fuzz/targets.h"

namespace tflq::fuzz {
namespace {

class Mutator {
 public:
  Mutator(Model& model, std::mt19937& random)
      : model_(model), random_(random), graph_(Pick(model.subgraphs)) {}

  void Mutate() {
    // The targets draw their inputs and settings from the description.
    if (Below(4) == 0) model_.description = std::to_string(random_());
    if (graph_.nodes.empty() || graph_.tensors.empty()) return;
    using M = Mutator;
    static constexpr void (M::*kChanges[])() = {
        &M::ChangeOption,    &M::ChangeOption, &M::ChangeOperator,     &M::ChangeOperands,
        &M::ChangeShape,     &M::ChangeShape,  &M::ChangeEveryExtent,  &M::ChangeEveryExtent,
        &M::ChangeEveryRank, &M::ChangeType,   &M::ChangeEveryType,    &M::ChangeQuantization,
        &M::ChangeValue,     &M::ChangeValue,  &M::ChangeQuantization, &M::ChangeRole};
    (this->*Pick(kChanges))();
  }

 private:
  size_t Below(size_t count) { return random_() % count; }
  template <typename List>
  auto Pick(List& list) -> decltype(list[0]) {
    return list[Below(std::size(list))];
  }
  int32_t AnyTensor() { return static_cast<int32_t>(Below(graph_.tensors.size())); }

  int32_t Extent() {
    static constexpr int32_t kExtents[] = {0, 0, 1,  1,  2,  3,   4,     5,
                                           7, 8, 16, 17, 33, 257, 65536, INT32_MAX};
    return Pick(kExtents);
  }
  int64_t Integer() {
    static constexpr int64_t kEdges[] = {
        127,       128,           255,        -128,      32767,
        65536,     1 << 30,       -(1 << 30), INT32_MAX, INT32_MAX - 1,
        INT32_MIN, INT32_MIN + 1, INT64_MAX,  INT64_MIN, int64_t{1} << 32};
    return Below(3) == 0 ? Pick(kEdges) : static_cast<int64_t>(Below(14)) - 4;
  }
  float Real() {
    static constexpr float kEdges[] = {0,
                                       1e-45F,
                                       1e-38F,
                                       1e-20F,
                                       1e-9F,
                                       1e-5F,
                                       1.0F / 32768,
                                       1.0F / 256,
                                       0.5F,
                                       1,
                                       3,
                                       1e3F,
                                       1e9F,
                                       1e20F,
                                       3e38F,
                                       kInfinity,
                                       std::numeric_limits<float>::quiet_NaN()};
    return Pick(kEdges) * (Below(6) == 0 ? -1.0F : 1.0F);
  }
  DType Type() {
    using enum DType;
    static constexpr DType kUsual[] = {kFloat32, kInt8, kInt16, kUint8, kInt32, kInt64};
    return Below(3) == 0 ? static_cast<DType>(Below(23)) : Pick(kUsual);
  }

  template <typename T>
  void ChangeList(std::vector<T>& list, T value) {
    const size_t how = list.empty() ? 0 : Below(5);
    if (how == 0) {
      list.insert(list.begin() + Below(list.size() + 1), value);
    } else if (how == 1) {
      list.erase(list.begin() + Below(list.size()));
    } else if (how == 2) {
      std::swap(Pick(list), Pick(list));
    } else {
      Pick(list) = value;
    }
  }

  // Makes a tensor's bytes and scales fit its shape and type again.
  static void Repair(Tensor& tensor) {
    constexpr int64_t kMostBytes = 1 << 13;
    tensor.shape_signature.clear();
    if (tensor.size() > kMostBytes) return;
    if (tensor.is_constant() && !tensor.sparsity) {
      std::vector<uint8_t> bytes(ByteSize(tensor.type, tensor.size()));
      for (size_t i = 0; i < bytes.size(); ++i)
        bytes[i] = tensor.data.data()[i % tensor.data.size()];
      tensor.data = Bytes::Of(std::move(bytes));
    }
    if (tensor.quant.per_channel()) SetAxis(tensor, tensor.quant.axis);
  }

  static void SetAxis(Tensor& tensor, int32_t axis) {
    if (axis < 0 || axis >= std::ssize(tensor.shape) || tensor.shape[axis] > 1024) return;
    const Affine first = tensor.quant.affine();
    tensor.quant.axis = axis;
    tensor.quant.scale.resize(tensor.shape[axis], first.scale);
    tensor.quant.zero_point.resize(tensor.shape[axis], first.zero_point);
  }

  void ChangeOption() {
    Node& node = Pick(graph_.nodes);
    if (!node.custom_options.empty()) {
      std::vector<uint8_t> bytes(node.custom_options.span().begin(),
                                 node.custom_options.span().end());
      const int64_t value = Integer();
      const size_t at = Below(bytes.size());
      std::memcpy(&bytes[at], &value, std::min<size_t>(Below(2) == 0 ? 1 : 4, bytes.size() - at));
      node.custom_options = Bytes::Of(std::move(bytes));
    }
    if (node.options.fields().empty()) return;
    auto [name, value] = Pick(node.options.fields());
    if (auto* integer = std::get_if<int64_t>(&value)) *integer = Integer();
    if (auto* real = std::get_if<double>(&value)) *real = Real();
    if (auto* integers = std::get_if<std::vector<int64_t>>(&value))
      ChangeList(*integers, Integer());
    if (auto* reals = std::get_if<std::vector<float>>(&value)) ChangeList(*reals, Real());
    node.options.Set(name, value);
  }

  void ChangeOperator() {
    Node& node = Pick(graph_.nodes);
    if (Below(4) == 0) {
      node.options = {};
    } else {
      node.code = static_cast<OpCode>(Below(static_cast<size_t>(OpCode::kStablehloCase) + 1));
    }
  }

  void ChangeOperands() {
    Node& node = Pick(graph_.nodes);
    const size_t how = Below(6);
    if (how < 3) return ChangeList(node.inputs, how == 0 ? kNoTensor : AnyTensor());
    if (how == 3) return ChangeList(graph_.outputs, AnyTensor());
    const Tensor like = Pick(graph_.tensors);
    ChangeList(
        how == 4 ? node.outputs : node.intermediates,
        AddTensor(graph_, TensorLike(like, std::to_string(random_()), like.type, like.quant)));
  }

  void ChangeShape() {
    Tensor& tensor = Pick(graph_.tensors);
    ChangeList(tensor.shape, Extent());
    Repair(tensor);
  }

  // Changes that keep the tensors in step get past the first checks.
  void ChangeEveryExtent() {
    const Shape shape = Pick(graph_.tensors).shape;
    if (shape.empty()) return;
    const int32_t from = Pick(shape);
    const int32_t to = Extent();
    for (Tensor& tensor : graph_.tensors) {
      std::ranges::replace(tensor.shape, from, to);
      Repair(tensor);
    }
  }

  void ChangeEveryRank() {
    const Shape from = Pick(graph_.tensors).shape;
    Shape to = from;
    ChangeList(to, Extent());
    for (Tensor& tensor : graph_.tensors) {
      if (tensor.shape == from) tensor.shape = to;
      Repair(tensor);
    }
  }

  static void SetType(Tensor& tensor, DType type) {
    tensor.type = type;
    if (type == DType::kFloat32) tensor.quant = {};
    if (type == DType::kInt16) std::ranges::fill(tensor.quant.zero_point, 0);
    if ((type == DType::kInt8 || type == DType::kInt16) && !tensor.quant.quantized()) {
      tensor.quant = QuantParams::Of({1.0F / 256, 0});
    }
    Repair(tensor);
  }
  void ChangeType() { SetType(Pick(graph_.tensors), Type()); }
  void ChangeEveryType() {
    const DType from = Pick(graph_.tensors).type;
    const DType to = Type();
    for (Tensor& tensor : graph_.tensors) {
      if (tensor.type == from) SetType(tensor, to);
    }
  }

  void ChangeQuantization() {
    Tensor& tensor = Pick(graph_.tensors);
    QuantParams& quant = tensor.quant;
    const size_t how = quant.scale.empty() ? 0 : Below(7);
    if (how == 0) quant = Pick(graph_.tensors).quant;
    if (how == 1) quant = {};
    if (how == 2) SetAxis(tensor, static_cast<int32_t>(Below(4)));
    if (how == 3 && !quant.zero_point.empty()) Pick(quant.zero_point) = Integer();
    if (how >= 4) Pick(quant.scale) = Real();
  }

  void ChangeValue() {
    Tensor& tensor = Pick(graph_.tensors);
    const size_t width = std::clamp(TypeBits(tensor.type) / 8, 1, 8);
    if (tensor.data.size() < width) return;
    std::vector<uint8_t> bytes(tensor.data.span().begin(), tensor.data.span().end());
    const int64_t integer = Integer();
    const float real = Real();
    const size_t count = bytes.size() / width;
    const bool everywhere = Below(5) == 0;
    for (size_t i = everywhere ? 0 : Below(count); i < count; i = everywhere ? i + 1 : count) {
      std::memcpy(&bytes[i * width],
                  tensor.type == DType::kFloat32 ? static_cast<const void*>(&real) : &integer,
                  width);
    }
    tensor.data = Bytes::Of(std::move(bytes));
  }

  // Between constant, input, input of any extent, and state.
  void ChangeRole() {
    const int32_t index = AnyTensor();
    Tensor& tensor = graph_.tensors[index];
    model_.signatures.clear();
    if (tensor.is_constant()) {
      tensor.data = {};
      graph_.inputs.push_back(index);
    } else if (Below(3) == 0 && !tensor.shape.empty()) {
      tensor.shape_signature = tensor.shape;
      Pick(tensor.shape_signature) = -1;
    } else if (std::erase(graph_.inputs, index) > 0 && Below(4) != 0) {
      tensor.data =
          Bytes::Of(std::vector<uint8_t>{static_cast<uint8_t>(Below(3)), 0, 0, 0, 0, 0, 0, 0});
      Repair(tensor);
    } else {
      tensor.is_variable = !tensor.is_variable;
    }
  }

  Model& model_;
  std::mt19937& random_;
  Subgraph& graph_;
};

}  // namespace

void MutateModel(Model& model, std::mt19937& random) { Mutator(model, random).Mutate(); }

}  // namespace tflq::fuzz
