#include "data/input_spec.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "data/elements.h"
#include "data/names.h"
#include "schema/tflite_metadata.h"

namespace tflq::data_io {
namespace {

using Extents = std::span<const int32_t>;

bool Matches(Extents shape, Extents pattern) {
  return std::ranges::equal(shape, pattern, [](int32_t a, int32_t b) { return b < 0 || a == b; });
}

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool IsChannelCount(int32_t extent) { return extent == 1 || extent == 3 || extent == 4; }

std::optional<ImageForm> FindImageForm(const InputSpec& input, ImageLayout layout) {
  const Shape& shape = input.shape;
  const size_t rank = shape.size();
  if (rank < 2 || NumElements(shape) == 0) return std::nullopt;
  ImageForm form = {.channels = 1, .height_axis = rank - 2};
  const bool has_channel_axis = rank > 3 || (rank == 3 && (shape[0] != 1 || input.pattern[1] < 0) &&
                                             (IsChannelCount(input.pattern[2]) || shape[0] == 3));
  if (has_channel_axis) {
    form.planar = layout == ImageLayout::kNchw ||
                  (layout == ImageLayout::kAuto && !IsChannelCount(shape[rank - 1]));
    form.channels = shape[form.planar ? rank - 3 : rank - 1];
    form.height_axis = form.planar ? rank - 2 : rank - 3;
    if (!IsChannelCount(form.channels)) return std::nullopt;
  }
  // Converters store 1 for a free extent, so a free extent of 1 is not a size to resize to.
  const auto extent = [&](size_t axis) {
    return input.pattern[axis] < 0 && shape[axis] == 1 ? 0 : shape[axis];
  };
  form.height = extent(form.height_axis);
  form.width = extent(form.height_axis + 1);
  if (!has_channel_axis && (form.width == 1 || shape[form.height_axis] == 1) &&
      (rank == 2 || form.height == 1 || form.width == 1)) {
    return std::nullopt;
  }
  return form;
}

// With three axes, a picture is told from a sensor's window by having no side as short as a count
// of channels.
bool IsLonePicture(const InputSpec& input) {
  return input.image && input.shape.size() == 3 &&
         std::min(input.image->height, input.image->width) > 4;
}

// What is left of a tensor's name in a file name: its letters and digits.
std::string Plain(std::string_view name) { return absl::StrJoin(Words(std::string(name)), ""); }

// Takes the array's last axes for the input's axes from `first` to before `last`. The input's
// other axes must be able to have extent 1.
std::optional<Cut> CutAtLastAxes(Extents array, Extents pattern, size_t first, size_t last) {
  if (first > last || last > pattern.size() || last - first > array.size()) return std::nullopt;
  Cut cut = {.samples = NumElements(array.first(array.size() - (last - first))),
             .shape = Shape(pattern.size(), 1)};
  std::ranges::copy(array.last(last - first), cut.shape.begin() + static_cast<ptrdiff_t>(first));
  return Matches(cut.shape, pattern) ? std::optional(cut) : std::nullopt;
}

std::optional<Cut> CutByAxes(Extents array, Extents pattern, bool stack_first) {
  const size_t rank = pattern.size();
  if (array.size() == rank && rank > (stack_first ? 0 : 1)) {
    if (auto cut = CutAtLastAxes(array, pattern, 1, rank)) return cut;
  }
  if (array.size() <= rank + 1 || rank > 1) {
    if (auto cut = CutAtLastAxes(array, pattern, 0, rank)) return cut;
  }
  if (rank < 2) return std::nullopt;
  if (auto cut = CutAtLastAxes(array, pattern, 1, rank)) return cut;
  if (rank < 3 || pattern.back() != 1) return std::nullopt;
  return CutAtLastAxes(array, pattern, 1, rank - 1);
}

// For an array that has the right number of values in another shape, such as a flattened one.
std::optional<Cut> CutByCount(const Shape& stored, const Shape& shape) {
  const Shape array = Squeezed(stored);
  const Shape wanted = Squeezed(shape);
  const int64_t total = NumElements(array);
  const int64_t each = NumElements(wanted);
  if (each == 0 || total % each != 0) return std::nullopt;
  const Cut cut = {total / each, shape};
  if (wanted.empty()) return array.size() <= 1 ? std::optional(cut) : std::nullopt;
  const auto ends_with = [&](Extents tail) {
    return tail.size() <= array.size() && Matches(Extents(array).last(tail.size()), tail);
  };
  const bool flat_array = !array.empty() && array.back() == each;
  const bool flat_input = wanted.size() == 1 && (total == each || stored[0] == cut.samples);
  const bool fills_batches = shape[0] > 1 && shape.size() > 1 && stored.size() == shape.size() &&
                             Matches(Extents(stored).subspan(1), Extents(shape).subspan(1));
  return ends_with(wanted) || flat_array || flat_input || fills_batches ? std::optional(cut)
                                                                        : std::nullopt;
}

std::string_view Advice(const Shape& array, const InputSpec& input) {
  const Shape& shape = input.shape;
  if (shape.size() > 1 && array.size() == shape.size() && shape[0] > 1 &&
      Matches(Extents(array).subspan(1), Extents(shape).subspan(1))) {
    return "; the number of rows must be a multiple of the model's batch size";
  }
  if (shape.size() == 4 && array.size() >= 3 &&
      std::ranges::is_permutation(Extents(array).last(3), Extents(shape).last(3))) {
    return "; transpose it to the model's order of axes";
  }
  return input.image ? "; " TFLQ_OPTION(normalize_arrays) " resizes uint8 images" : "";
}

}  // namespace

std::string InputSpec::Text() const {
  return Cat("input '", name, "', ", TypeName(stored_type), " ", ShapeText(pattern));
}

bool InputSpec::AnswersTo(std::string_view key) const {
  const std::string plain = Plain(key);
  return key == name || (!plain.empty() && (plain == Plain(name) || plain == Plain(tensor_name)));
}

absl::StatusOr<std::vector<InputSpec>> DescribeInputs(const Model& model, const Entry& entry,
                                                      const DataOptions& options) {
  // Damaged metadata states no rate.
  const MetadataNotes stated = ReadMetadataNotes(model).value_or(MetadataNotes());
  std::vector<InputSpec> inputs;
  for (const NamedTensor& named : entry.inputs) {
    const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[named.tensor];
    InputSpec input = {.name = named.name,
                       .tensor_name = tensor.name,
                       .stored_type = tensor.type,
                       .fed_type = tensor.quant.quantized() && BoundsOf(tensor.type).hi > 0
                                       ? DType::kFloat32
                                       : tensor.type,
                       .shape = tensor.shape,
                       .pattern = tensor.shape,
                       .has_rank = tensor.has_rank || !tensor.shape.empty()};
    if (tensor.shape_signature.size() == tensor.shape.size()) {
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        if (tensor.shape_signature[axis] < 0) input.pattern[axis] = -1;
      }
    }
    if (!IsNumeric(input.fed_type)) {
      return Unsupported(
          input.Text(), ": data of this type cannot be read from files",
          input.fed_type == DType::kString
              ? "; export the model without its tokenizer, so that it takes token numbers"
              : "");
    }
    input.image = FindImageForm(input, options.layout);
    TFLQ_ASSIGN_OR_RETURN(input.scale, ChoosePixelScale(model, entry, inputs.size(), options));
    const std::vector<int32_t>& order = model.subgraphs[0].inputs;
    const size_t place = std::ranges::find(order, named.tensor) - order.begin();
    if (entry.subgraph == 0 && place < stated.sample_rates.size())
      input.sample_rate = stated.sample_rates[place];
    inputs.push_back(std::move(input));
  }
  // If one input takes an image, the others (masks, state, lengths) are not normalized as pixels.
  const auto is_picture = [](const InputSpec& input) {
    return input.image && input.shape.size() >= 4;
  };
  const int64_t pictures = std::ranges::count_if(inputs, is_picture);
  for (InputSpec& input : inputs) {
    input.scale.covers_arrays = options.normalize_arrays && (pictures == 0 || is_picture(input));
    input.is_main_picture = is_picture(input) ? pictures == 1 || input.image->channels > 1
                                              : inputs.size() == 1 && IsLonePicture(input);
  }
  return inputs;
}

std::string InputList(std::span<const InputSpec> inputs) {
  std::string text;
  for (const InputSpec& input : inputs) text += Cat(text.empty() ? "'" : ", '", input.name, "'");
  return text;
}

absl::StatusOr<Cut> CutIntoSamples(const Shape& array, const InputSpec& input, bool stack_first) {
  if (auto cut = CutByAxes(array, input.pattern, stack_first)) return *cut;
  // An input without a shape may be a scalar or have any rank, and the model does not say which.
  const bool may_be_scalars =
      Squeezed(array).size() <= 1 && !array.empty() && NumElements(array) == array[0];
  if (!input.has_rank && !may_be_scalars) {
    return stack_first ? Cut{array[0], Shape(array.begin() + 1, array.end())} : Cut{1, array};
  }
  if (auto cut = CutByCount(array, input.shape)) return *cut;
  return Invalid("the shape ", ShapeText(array), " does not fit ", input.Text(),
                 Advice(array, input));
}

bool IsOneSample(const Shape& array, const InputSpec& input) {
  return Matches(array, input.pattern);
}

absl::Status CheckSampleSize(DType type, const Shape& shape, const Limits& limits) {
  if (ByteSize(type, NumElements(shape)) <= limits.tensor_bytes) return absl::OkStatus();
  return OverLimit("a sample of ", TypeName(type), " ", ShapeText(shape), " takes over ",
                   limits.tensor_bytes,
                   " bytes; raise " TFLQ_OPTION(limit) " tensor-bytes if that is meant");
}

}  // namespace tflq::data_io
