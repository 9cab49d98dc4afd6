#include <algorithm>
#include <cstdlib>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

absl::StatusOr<Kernel> PrepareSlice(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const Shape begin, Int32s(context, 1, "begin", input.rank()));
  TFLQ_ASSIGN_OR_RETURN(Shape size, Int32s(context, 2, "size", input.rank()));
  Window from = Window::Of(input.shape);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t room = int64_t{input.dim(axis)} - begin[axis];
    TFLQ_ENSURE(begin[axis] >= 0 && room >= 0 && size[axis] >= -1 && size[axis] <= room,
                "a slice of ", ShapeText(size), " at ", ShapeText(begin), " does not fit in ",
                ShapeText(input.shape));
    if (size[axis] == -1) size[axis] = static_cast<int32_t>(room);
    from.Skip(axis, begin[axis]);
  }
  return CopyWindow(context, size, from);
}

// One entry of a strided slice, as in x[begin:end:step].
struct SliceEntry {
  enum class Kind { kRange, kIndex, kNewAxis, kEllipsis };

  Kind kind = Kind::kRange;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t step = 1;
  bool open_begin = true;
  bool open_end = true;
};

absl::StatusOr<std::vector<SliceEntry>> ReadEntries(PrepareContext& context) {
  using enum SliceEntry::Kind;
  const int64_t count = context.input(1).size();
  TFLQ_ENSURE(count < 32, "the slice has ", count, " entries");
  TFLQ_ASSIGN_OR_RETURN(const Shape begin, Int32s(context, 1, "begin"));
  TFLQ_ASSIGN_OR_RETURN(const Shape end, Int32s(context, 2, "end", count));
  TFLQ_ASSIGN_OR_RETURN(const Shape step, Int32s(context, 3, "strides", count));
  std::vector<SliceEntry> entries;
  for (int i = 0; i < count; ++i) {
    const auto has = [&](const char* mask) {
      return ((context.options().Int(mask) >> i) & 1) != 0;
    };
    const SliceEntry::Kind kind = has("ellipsis_mask")      ? kEllipsis
                                  : has("new_axis_mask")    ? kNewAxis
                                  : has("shrink_axis_mask") ? kIndex
                                                            : kRange;
    TFLQ_ENSURE(step[i] != 0 || kind == kEllipsis || kind == kNewAxis, "a stride is zero");
    entries.push_back({kind, begin[i], end[i], step[i], has("begin_mask"), has("end_mask")});
  }
  return entries;
}

// Puts whole ranges in place of the ellipsis, or after the last entry if there is none.
absl::Status ExpandEllipsis(std::vector<SliceEntry>& entries, int rank) {
  using enum SliceEntry::Kind;
  const int64_t ellipses = std::ranges::count(entries, kEllipsis, &SliceEntry::kind);
  const int64_t named =
      std::ssize(entries) - ellipses - std::ranges::count(entries, kNewAxis, &SliceEntry::kind);
  TFLQ_ENSURE(ellipses <= 1, "the slice has more than one ellipsis");
  TFLQ_ENSURE(named <= rank, "the slice names ", named, " axes of a tensor of rank ", rank);
  auto place = std::ranges::find(entries, kEllipsis, &SliceEntry::kind);
  if (place != entries.end()) place = entries.erase(place);
  entries.insert(place, rank - named, SliceEntry{});
  return absl::OkStatus();
}

struct AxisRun {
  int64_t first = 0;
  int64_t count = 0;
};

AxisRun Resolve(const SliceEntry& entry, int64_t extent, bool end_is_offset) {
  const bool forward = entry.step > 0;
  const int64_t lo = forward ? 0 : -1;
  const int64_t hi = lo + extent;
  const auto place = [&](int64_t at) { return std::clamp(at < 0 ? at + extent : at, lo, hi); };
  const int64_t first = entry.open_begin ? (forward ? lo : hi) : place(entry.begin);
  const int64_t end =
      entry.open_end ? (forward ? hi : lo) : place(entry.end + (end_is_offset ? first : 0));
  const int64_t length = std::max<int64_t>(forward ? end - first : first - end, 0);
  return {first, (length + std::abs(entry.step) - 1) / std::abs(entry.step)};
}

absl::StatusOr<Kernel> PrepareStridedSlice(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(std::vector<SliceEntry> entries, ReadEntries(context));
  TFLQ_RETURN_IF_ERROR(ExpandEllipsis(entries, input.rank()));
  const Window whole = Window::Of(input.shape);
  Shape shape;
  Window from;
  int axis = 0;
  for (const SliceEntry& entry : entries) {
    if (entry.kind == SliceEntry::Kind::kNewAxis) {
      shape.push_back(1);
      from.strides.push_back(0);
      continue;
    }
    const AxisRun run = Resolve(entry, input.dim(axis), context.options().Bool("offset"));
    if (entry.kind == SliceEntry::Kind::kIndex) {
      TFLQ_ENSURE(run.first >= 0 && run.first < input.dim(axis), "index ", entry.begin,
                  " is outside axis ", axis, " of ", ShapeText(input.shape));
    } else {
      shape.push_back(static_cast<int32_t>(run.count));
      from.strides.push_back(run.count > 1 ? entry.step * whole.strides[axis] : 0);
    }
    from.offset += run.first * whole.strides[axis++];
  }
  return CopyWindow(context, shape, from);
}

absl::StatusOr<Kernel> PrepareDynamicUpdateSlice(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(0, 1)));
  const Shape& shape = context.input(0).shape;
  const Shape& update = context.input(1).shape;
  TFLQ_RETURN_IF_ERROR(CheckIndexType(context.input(2)));
  TFLQ_ENSURE(std::ranges::equal(update, shape, std::less_equal()), "an update of ",
              ShapeText(update), " does not fit in ", ShapeText(shape));
  TFLQ_ENSURE(context.input(2).size() == std::ssize(shape), "it needs a start for each axis");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  const Window whole = Window::Of(shape);
  return [width, whole, operand = Moves(width).CopyAll(0, shape),
          patch = CopyOf(update, Window::Of(update), whole, width)](const RunContext& run) {
    TFLQ_RETURN_IF_ERROR(operand(run));
    const std::span<const int64_t> starts = Widen(run, run.input(2));
    int64_t offset = 0;
    for (int axis = 0; axis < std::ssize(starts); ++axis) {
      const int64_t room = run.input(0).dim(axis) - run.input(1).dim(axis);
      offset += std::clamp<int64_t>(starts[axis], 0, room) * whole.strides[axis];
    }
    if (run.input(1).size() == 0) return absl::OkStatus();
    patch.Run(run.input(1).As<uint8_t>(), run.output().As<uint8_t>() + offset * width);
    return absl::OkStatus();
  };
}

}  // namespace

void AddSliceOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kSlice,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareSlice,
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kStridedSlice,
                   .min_inputs = 4,
                   .max_inputs = 4,
                   .prepare = PrepareStridedSlice,
                   .versions = {2, 1}});
  AddCopying(ops, {.code = OpCode::kDynamicUpdateSlice,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareDynamicUpdateSlice,
                   .data_inputs = Inputs(0, 1),
                   .versions = {1, 4}});
}

}  // namespace tflq::movement
