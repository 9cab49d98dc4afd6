#include <algorithm>
#include <numeric>

#include "converter/reshape/passes.h"
#include "runtime/ops/special/argmax_pooling.h"

// MediaPipe's MaxPoolingWithArgmax2D and MaxUnpooling2D are custom operators, which the stock
// runtime has only under XNNPACK and only in float. Where their windows tile the image, builtin
// operators do the same in any precision: the maxima are a MAX_POOL_2D, their places are an ARG_MAX
// over each window, and unpooling keeps each value where a mask of its window has that place.

namespace tflq {
namespace {

// The windows that tile an image.
struct Tiling {
  int32_t height = 0;
  int32_t width = 0;
  // The shape of the maxima, with -1 for a batch that can change.
  Shape narrow;

  int32_t places() const { return height * width; }
  int32_t channels() const { return narrow[3]; }
  // The first extent of a tensor that has `count` for each image.
  int32_t ForAllImages(int32_t count) const { return narrow[0] < 0 ? -1 : narrow[0] * count; }
  int32_t rows() const { return ForAllImages(narrow[1]); }
  int32_t windows() const { return ForAllImages(narrow[1] * narrow[2]); }
  Shape wide() const { return {narrow[0], narrow[1] * height, narrow[2] * width, channels()}; }
  friend bool operator==(const Tiling&, const Tiling&) = default;
};

// Empty where the node's windows overlap, leave gaps or reach past the image.
std::optional<Tiling> TilingOf(const GraphEditor& editor, const Node& node) {
  const absl::StatusOr<ArgmaxPoolOptions> options = ReadArgmaxPoolOptions(node);
  const std::optional<Shape> input = AssumedShape(editor.tensor(node.inputs[0]));
  if (!options.ok() || options->stride_h != options->height ||
      options->stride_w != options->width || !input || input->size() != 4 ||
      editor.tensor(node.inputs[0]).type != DType::kFloat32) {
    return std::nullopt;
  }
  Tiling tiling = {options->height, options->width, *input};
  if (node.custom_name == kUnpoolingName) return tiling;
  tiling.narrow[1] /= tiling.height;
  tiling.narrow[2] /= tiling.width;
  const bool fits = tiling.wide() == *input && editor.tensor(node.inputs[0]).size() <= INT32_MAX;
  return fits ? std::optional(tiling) : std::nullopt;
}

int32_t AddReshape(Replacement& with, std::string_view step, int32_t input, const Shape& shape) {
  return with.Add(step, ReshapeNode(with, Cat(step, "/shape"), input, shape), shape);
}

int32_t AddTranspose(Replacement& with, std::string_view step, int32_t input, Shape order) {
  return with.Add(step, MakeNode(OpCode::kTranspose,
                                 {input, with.Ints(Cat(step, "/order"), std::move(order))}));
}

int32_t AddIntegers(GraphEditor& editor, Replacement& with, std::string_view step, Shape shape,
                    std::vector<int32_t> values) {
  const int32_t constant = with.Ints(step, std::move(values));
  editor.tensor(constant).shape = std::move(shape);
  return constant;
}

// Returns the places of the maxima, as int32 [windows, channels]. They count column by column, so
// that ARG_MAX settles ties as the custom operator does.
int32_t AddPlacesOfMaxima(GraphEditor& editor, int32_t id, const Tiling& tiling) {
  Replacement with(editor, id);
  const int32_t image = editor.node(id).inputs[0];
  const int32_t channels = tiling.channels();
  int32_t x = AddReshape(with, "tiles", image,
                         {tiling.rows(), tiling.height, tiling.narrow[2], tiling.width, channels});
  x = AddTranspose(with, "gathered", x, {0, 2, 4, 3, 1});
  x = AddReshape(with, "windows", x, {tiling.windows(), channels, tiling.places()});
  Node argmax = MakeNode(OpCode::kArgMax, {x, with.Ints("axis", {2})});
  argmax.options =
      Attributes("ArgMaxOptions").Set("output_type", static_cast<int64_t>(DType::kInt32));
  const int32_t places = with.Add("places", std::move(argmax), {tiling.windows(), channels});
  editor.tensor(places).type = DType::kInt32;
  return places;
}

void LowerMaxima(GraphEditor& editor, int32_t id, const Tiling& tiling) {
  Node pool = MakeNode(OpCode::kMaxPool2D, {editor.node(id).inputs[0]});
  pool.options = Attributes("Pool2DOptions").Set("padding", static_cast<int64_t>(Padding::kValid));
  for (const char* field : {"filter_height", "stride_h"}) pool.options.Set(field, tiling.height);
  for (const char* field : {"filter_width", "stride_w"}) pool.options.Set(field, tiling.width);
  editor.Edit(id, [](Node& node) { node.outputs.resize(1); });
  Replacement(editor, id).Finish(std::move(pool));
}

// Gives [windows, places, channels]: each value at its place, and zeros at the others.
int32_t SpreadOverWindows(GraphEditor& editor, Replacement& with, int32_t values, int32_t places,
                          const Tiling& tiling, bool has_one_hot) {
  const Shape one = {tiling.windows(), 1, tiling.channels()};
  const Shape all = {tiling.windows(), tiling.places(), tiling.channels()};
  values = AddReshape(with, "values", values, one);
  const int32_t zero = with.Scalar("zero", 0);
  // On LiteRT this is several times as fast as the broadcasting EQUAL and SELECT_V2.
  if (has_one_hot) {
    Node hot = MakeNode(OpCode::kOneHot,
                        {places, AddIntegers(editor, with, "depth", {}, {tiling.places()}),
                         with.Scalar("one", 1), zero});
    hot.options = Attributes("OneHotOptions").Set("axis", 1);
    const int32_t mask = with.Add("mask", std::move(hot), all);
    editor.tensor(mask).type = DType::kFloat32;
    return with.Add("spread", MakeNode(OpCode::kMul, {mask, values}), all);
  }
  std::vector<int32_t> numbers(tiling.places());
  std::iota(numbers.begin(), numbers.end(), 0);
  const int32_t mask = with.Add(
      "mask",
      MakeNode(OpCode::kEqual, {AddReshape(with, "places", places, one),
                                AddIntegers(editor, with, "numbers", {1, all[1], 1}, numbers)}),
      all);
  editor.tensor(mask).type = DType::kBool;
  const int32_t spread = with.Add("spread", MakeNode(OpCode::kSelectV2, {mask, values, zero}), all);
  editor.tensor(spread).type = DType::kFloat32;
  return spread;
}

void LowerUnpool(GraphEditor& editor, int32_t id, int32_t places, const Tiling& tiling,
                 bool has_one_hot) {
  Replacement with(editor, id);
  int32_t x =
      SpreadOverWindows(editor, with, editor.node(id).inputs[0], places, tiling, has_one_hot);
  x = AddReshape(with, "windows", x,
                 {tiling.rows(), tiling.narrow[2], tiling.width, tiling.height, tiling.channels()});
  x = AddTranspose(with, "tiles", x, {0, 3, 1, 2, 4});
  with.Finish(ReshapeNode(with, "shape", x, tiling.wide()));
}

bool LowerPoolAndUnpools(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  const Node& pool = editor.node(id);
  if (pool.custom_name != kArgmaxPoolingName || editor.is_output(pool.outputs[1])) return false;
  const std::optional<Tiling> tiling = TilingOf(editor, pool);
  // The places get another coding, so only operators that are spelled too may read them.
  const std::vector<Use> readers = editor.uses(pool.outputs[1]);
  const auto undoes_pool = [&](const Use& use) {
    const Node& reader = editor.node(use.node);
    return reader.custom_name == kUnpoolingName && use.operand == 1 &&
           TilingOf(editor, reader) == tiling;
  };
  if (!tiling || !std::ranges::all_of(readers, undoes_pool)) return false;
  const int32_t places = readers.empty() ? kNoTensor : AddPlacesOfMaxima(editor, id, *tiling);
  for (const Use& use : readers)
    LowerUnpool(editor, use.node, places, *tiling, /*has_one_hot=*/!context.static_shapes);
  LowerMaxima(editor, id, *tiling);
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerArgmaxPools(Model& model, RewriteContext& context) {
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    return LowerPoolAndUnpools(editor, id, context);
  });
}

}  // namespace tflq
