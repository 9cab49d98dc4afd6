#ifndef TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_
#define TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "converter/core/choice.h"
#include "runtime/op_def.h"

namespace tflq {

constexpr uint32_t TypeBit(DType type) { return uint32_t{1} << static_cast<int>(type); }

// The kernels of one runtime.
struct KernelTable {
  // Bits that some operators have in common.
  struct Group {
    uint32_t bits;
    std::vector<OpCode> codes;
  };
  struct Limit {
    OpCode code;
    size_t most_rank = SIZE_MAX;
    // These must be int32 constants.
    uint32_t constant_inputs = 0;
    // Why a float node cannot take a form, or "". May be null.
    std::string (*rule)(const Subgraph&, const Node&, uint32_t form) = nullptr;
  };

  std::string_view name;
  // Support bits, for the operators that `forms` leaves out.
  uint32_t unlisted;
  std::vector<Group> forms;
  // Type bits, of the shapes, masks and ends that an operator takes besides its forms.
  std::vector<Group> other_types = {};
  std::vector<Limit> limits = {};
  // The custom operators that it has in float, although `unlisted` says otherwise.
  std::vector<std::string_view> customs = {};

  uint32_t FormsOf(const OpDef& def) const;
  uint32_t OtherTypesOf(OpCode code) const;
};
extern const KernelTable kLiteRtKernels;
extern const KernelTable kMicroKernels;
const KernelTable& KernelsOf(Runtime runtime);

// Why a node is outside the limits of a runtime's kernel for a form, or "".
std::string BrokenLimit(Runtime runtime, const Subgraph& graph, const Node& node, const OpDef& def,
                        uint32_t form);

// The Support bits that the operator itself needs; a DEQUANTIZE hides the form of stored weights.
uint32_t FormOf(const Choice& choice);

// Why a runtime has no kernel for this float node in this form, or "".
std::string RuntimeObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                            const OpDef& def, const Choice& choice);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_
