#ifndef TFLQ_RUNTIME_OPS_MOVEMENT_MOVEMENT_H_
#define TFLQ_RUNTIME_OPS_MOVEMENT_MOVEMENT_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/strided_copy.h"
#include "runtime/ops/families.h"

// What the operators that only move or choose elements have in common. They go by the width of an
// element, so each has one kernel for all types.

namespace tflq::movement {

void AddReshapeOps(OpList& ops);
void AddJoinOps(OpList& ops);
void AddSliceOps(OpList& ops);
void AddPadOps(OpList& ops);
void AddPermuteOps(OpList& ops);
void AddSpatialOps(OpList& ops);
void AddRepeatOps(OpList& ops);
void AddIndexOps(OpList& ops);
void AddSelectOps(OpList& ops);
void AddShapeOps(OpList& ops);

// Adds a definition whose output elements are copies of input elements, on the same scale.
void AddCopying(OpList& ops, OpDef def);

// The bytes of one element, once these inputs and the first `outputs` outputs are found to share a
// type of whole bytes.
absl::StatusOr<int> ElementWidth(const PrepareContext& context, uint32_t inputs = Inputs(0),
                                 int outputs = 1);

// An integer input's values, which must fit in 32 bits; `count` of them unless that is -1.
absl::StatusOr<Shape> Int32s(PrepareContext& context, int input, std::string_view what,
                             int64_t count = -1);
// Counts a negative axis from the end.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);
absl::StatusOr<int> AxisInput(PrepareContext& context, int input, int rank);
// SetOutputShape, for extents that may have left 32 bits.
absl::Status SetOutputExtents(PrepareContext& context, std::span<const int64_t> extents);
absl::StatusOr<Shape> BroadcastTogether(const Shape& a, const Shape& b);
absl::Status CheckSingleValue(const TensorView& view, std::string_view what);

// The number of elements along the axes from `begin` up to `end`.
inline int64_t Product(const Shape& shape, int begin, int end) {
  return NumElements(std::span(shape).subspan(begin, end - begin));
}

absl::Status CheckIndexType(const TensorView& view);
absl::Status CheckOrderedType(const TensorView& view);
// An integer tensor's values, in a scratch buffer. Floats become integers in the same order, with
// zero for zero.
std::span<int64_t> Widen(const RunContext& context, const TensorView& view, int buffer = 0);
// Stores values that fit the view's type, which is int16, int32 or int64.
void Narrow(std::span<const int64_t> values, const TensorView& view, int64_t first = 0);

// Where the elements of a box lie in a tensor.
struct Window {
  // The whole of a dense tensor.
  static Window Of(const Shape& shape);
  // A dense tensor, repeated to a rank that it broadcasts to.
  static Window Broadcast(const Shape& shape, int rank);

  Window& Skip(int axis, int64_t steps) {
    offset += steps * strides[axis];
    return *this;
  }

  std::vector<int64_t> strides;
  int64_t offset = 0;
};

// Ignores the windows' offsets.
StridedCopy CopyOf(const Shape& box, const Window& from, const Window& to, int width);

// The bytes of one element that is not in any tensor.
using Element = std::array<uint8_t, 16>;
// The stored form of the real number zero.
Element ZeroOf(const TensorView& view);

// A kernel that consists of copies, in order.
class Moves {
 public:
  // Sources besides the inputs: what was already written to the first output, and the constant.
  static constexpr int kOutput = -1;
  static constexpr int kConstant = -2;

  explicit Moves(int width, Element constant = {}) : width_(width), constant_(constant) {}

  Moves& Copy(int source, const Shape& box, const Window& from, const Window& to, int output = 0);
  Moves& CopyAll(int source, const Shape& shape);
  // Repeats the source's first element.
  Moves& Fill(int source, const Shape& box, const Window& to);
  Moves& FillAll(int source, const Shape& shape) { return Fill(source, shape, Window::Of(shape)); }

  absl::Status operator()(const RunContext& context) const;

 private:
  struct Step {
    int source;
    int output;
    int64_t from_byte;
    int64_t to_byte;
    StridedCopy copy;
  };

  int width_;
  Element constant_;
  std::vector<Step> steps_;
};

// Gives the output this shape, and copies it from a window of input 0.
absl::StatusOr<Kernel> CopyWindow(PrepareContext& context, const Shape& shape, const Window& from);

}  // namespace tflq::movement

#endif  // TFLQ_RUNTIME_OPS_MOVEMENT_MOVEMENT_H_
