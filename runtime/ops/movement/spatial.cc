#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

// How an image and the batch of its interleaved parts line up. Rank 3 has a width of 1.
struct BatchLayout {
  struct Axis {
    int64_t block = 1;
    // The padding or cropping on each side.
    int64_t before = 0;
    int64_t after = 0;
  };

  Axis y;
  Axis x;
};

absl::StatusOr<BatchLayout> ReadLayout(PrepareContext& context) {
  const int axes = context.input(0).rank() - 2;
  TFLQ_ENSURE(axes == 1 || axes == 2, "the input must have rank 3 or 4");
  TFLQ_ASSIGN_OR_RETURN(const Shape block, Int32s(context, 1, "block shape", axes));
  TFLQ_ASSIGN_OR_RETURN(const Shape margins, Int32s(context, 2, "margins", 2 * axes));
  TFLQ_ENSURE(std::ranges::min(block) >= 1 && NumElements(block) < (1 << 30), "the block shape ",
              ShapeText(block), " is out of range");
  TFLQ_ENSURE(std::ranges::min(margins) >= 0, "the margins must not be negative");
  BatchLayout layout = {.y = {block[0], margins[0], margins[1]}};
  if (axes == 2) layout.x = {block[1], margins[2], margins[3]};
  return layout;
}

// Calls move(image byte, batch byte, pixels, pixel bytes) for each run of a part's row that lies
// inside the image. In the image, its pixels are layout.x.block apart.
template <typename Move>
void ForEachRun(const BatchLayout& layout, const TensorView& image, const TensorView& parts,
                Move move) {
  if (image.size() == 0 || parts.size() == 0) return;
  const int64_t width = image.rank() == 4 ? image.dim(2) : 1;
  const int64_t part_width = parts.rank() == 4 ? parts.dim(2) : 1;
  const int64_t pixel = ByteSize(image.type, image.dim(-1));
  const int64_t step = layout.x.block;
  for (int64_t part = 0; part < parts.dim(0); ++part) {
    const int64_t phase = part / image.dim(0);
    const int64_t left = phase % step - layout.x.before;
    const int64_t first = (std::max<int64_t>(-left, 0) + step - 1) / step;
    const int64_t end = std::min((width - left + step - 1) / step, part_width);
    for (int64_t row = 0; row < parts.dim(1) && first < end; ++row) {
      const int64_t y = row * layout.y.block + phase / step - layout.y.before;
      if (y < 0 || y >= image.dim(1)) continue;
      const int64_t image_row = part % image.dim(0) * image.dim(1) + y;
      move((image_row * width + left + first * step) * pixel,
           ((part * parts.dim(1) + row) * part_width + first) * pixel, end - first, pixel);
    }
  }
}

absl::StatusOr<Kernel> PrepareSpaceToBatch(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_ASSIGN_OR_RETURN(const BatchLayout layout, ReadLayout(context));
  const Shape& shape = context.input(0).shape;
  std::vector<int64_t> extents(shape.begin(), shape.end());
  for (size_t i = 1; i + 1 < shape.size(); ++i) {
    const BatchLayout::Axis& axis = i == 1 ? layout.y : layout.x;
    const int64_t padded = extents[i] + axis.before + axis.after;
    TFLQ_ENSURE(padded % axis.block == 0, "block ", axis.block, " does not divide ", padded);
    extents[i] = padded / axis.block;
    extents[0] *= axis.block;
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  Moves padding(width, ZeroOf(context.output()));
  padding.FillAll(Moves::kConstant, Shape(extents.begin(), extents.end()));
  return [layout, padding](const RunContext& run) {
    TFLQ_RETURN_IF_ERROR(padding(run));
    ForEachRun(layout, run.input(0), run.output(),
               [&](int64_t image, int64_t part, int64_t count, int64_t pixel) {
                 CopyBlocks(run.input(0).As<uint8_t>() + image, run.output().As<uint8_t>() + part,
                            {count, layout.x.block * pixel, pixel}, pixel);
               });
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareBatchToSpace(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  TFLQ_ASSIGN_OR_RETURN(const BatchLayout layout, ReadLayout(context));
  const Shape& shape = context.input(0).shape;
  std::vector<int64_t> extents(shape.begin(), shape.end());
  for (size_t i = 1; i + 1 < shape.size(); ++i) {
    const BatchLayout::Axis& axis = i == 1 ? layout.y : layout.x;
    TFLQ_ENSURE(extents[0] % axis.block == 0, "the blocks do not divide the batch of ", shape[0]);
    extents[0] /= axis.block;
    extents[i] = extents[i] * axis.block - axis.before - axis.after;
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  return [layout](const RunContext& run) {
    ForEachRun(layout, run.output(), run.input(0),
               [&](int64_t image, int64_t part, int64_t count, int64_t pixel) {
                 CopyBlocks(run.input(0).As<uint8_t>() + part, run.output().As<uint8_t>() + image,
                            {count, pixel, layout.x.block * pixel}, pixel);
               });
    return absl::OkStatus();
  };
}

// The source of each output position along one axis, computed in float32 as the runtime does.
class NearestAxis {
 public:
  NearestAxis(int32_t in, int32_t out, const Attributes& options)
      : last_(in - 1),
        corners_(options.Bool("align_corners")),
        offset_(options.Bool("half_pixel_centers") ? 0.5f : 0.0f),
        scale_(corners_ && out > 1 ? static_cast<float>(in - 1) / static_cast<float>(out - 1)
                                   : static_cast<float>(in) / static_cast<float>(out)) {}

  int64_t operator()(int64_t position) const {
    const float exact = (static_cast<float>(position) + offset_) * scale_;
    return std::min(static_cast<int64_t>(corners_ ? std::round(exact) : exact), last_);
  }

 private:
  int64_t last_;
  bool corners_;
  float offset_;
  float scale_;
};

void ResizeNearest(const RunContext& context, const NearestAxis& rows, const NearestAxis& columns) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  const std::span sources(context.Scratch<int64_t>(output.dim(2)), output.dim(2));
  for (size_t x = 0; x < sources.size(); ++x) sources[x] = columns(x);
  const int64_t pixel = ByteSize(input.type, input.dim(3));
  const int64_t row_bytes = output.dim(2) * pixel;
  uint8_t* to = output.As<uint8_t>();
  int64_t previous = -1;
  for (int64_t image = 0; image < output.dim(0); ++image) {
    for (int64_t y = 0; y < output.dim(1); ++y, to += row_bytes) {
      const int64_t row = image * input.dim(1) + rows(y);
      if (row == previous) {
        std::memcpy(to, to - row_bytes, row_bytes);
      } else {
        GatherBlocks(input.As<uint8_t>() + row * input.dim(2) * pixel, sources, to, pixel);
      }
      previous = row;
    }
  }
}

absl::StatusOr<Kernel> PrepareResizeNearest(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  const Shape& in = context.input(0).shape;
  TFLQ_ENSURE(in.size() == 4, "the input must have rank 4");
  TFLQ_ASSIGN_OR_RETURN(const Shape size, Int32s(context, 1, "size", 2));
  TFLQ_ENSURE(std::min({in[1], in[2], size[0], size[1]}) >= 1, "cannot resize ", ShapeText(in),
              " to ", ShapeText(size));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {in[0], size[0], size[1], in[3]}));
  return [rows = NearestAxis(in[1], size[0], context.options()),
          columns = NearestAxis(in[2], size[1], context.options())](const RunContext& run) {
    if (run.output().size() > 0) ResizeNearest(run, rows, columns);
    return absl::OkStatus();
  };
}

}  // namespace

void AddSpatialOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kSpaceToBatchNd,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareSpaceToBatch,
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kBatchToSpaceNd,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareBatchToSpace,
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kResizeNearestNeighbor,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareResizeNearest,
                   .versions = {2, 4}});
}

}  // namespace tflq::movement
