#ifndef TFLQ_CONVERTER_ALLOCATE_FORMS_H_
#define TFLQ_CONVERTER_ALLOCATE_FORMS_H_

#include <string>
#include <vector>

#include "converter/allocate/sensitivity.h"
#include "converter/candidates/workbench.h"

namespace tflq {

// What a form or a whole model adds up to.
struct Costs {
  double loss = 0;
  double nanoseconds = 0;
  double bytes = 0;
  // Operators that leave the form that was asked for. A copy or a conversion counts a little.
  double widened = 0;
  double float_operators = 0;
  // The most bytes that one operator's operands take together. This does not add up.
  double live_bytes = 0;

  Costs& operator+=(const Costs& other);
};

struct Form {
  // One for each node of the group.
  std::vector<Choice> choices;
  // It does not pass on the integers that were planned.
  bool is_wide = false;
  Costs costs;
};

// One node, or those that share their weights. They take one form.
struct NodeGroup {
  std::vector<NodeId> nodes;
  // The planned one comes first.
  std::vector<Form> forms;
  // Groups of one unit, such as a region, are all wide or all narrow.
  int32_t unit = 0;
};

// A tensor on its way between two units. Either may be kFloatUnit.
struct UnitEdge {
  int32_t from = 0;
  int32_t to = 0;
  // If only `from` is wide, and if only `to` is.
  Costs quantizing;
  Costs dequantizing;
};

// The model's ends, and the nodes that are float in any case.
inline constexpr int32_t kFloatUnit = 0;

struct FormTable {
  std::vector<NodeGroup> groups;
  std::vector<UnitEdge> edges;
  int32_t units = 1;
};

struct FormOptions {
  // Offer float activations and weights.
  bool widens = false;
  // Offer these widths for weights that were planned with under 8 bits.
  std::vector<int> widths = {8};
  bool allows_float_operators = true;
  // For the choices that differ from the planned ones.
  std::string reason = {};
};

// The forms that the target has for each node, with their predicted costs.
absl::StatusOr<FormTable> ListForms(const Workbench& bench, const Plan& plan,
                                    const Sensitivities& sensitivities, const FormOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_FORMS_H_
