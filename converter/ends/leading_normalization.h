#ifndef TFLQ_CONVERTER_ENDS_LEADING_NORMALIZATION_H_
#define TFLQ_CONVERTER_ENDS_LEADING_NORMALIZATION_H_

#include <optional>

#include "verification/lifted_inputs.h"

// An integer input has one scale. If its channels have unlike units, the small ones are rounded
// away before the model can normalize them, so the caller has to do that. These work on the user's
// file as it was read.

namespace tflq {

// The sums with constants and the products with constants that an input goes through before
// anything else reads it. Reshapes and transposes may lie between them.
struct LeadingNormalization {
  LiftedInput constants;
  std::vector<int32_t> nodes;
};

std::optional<LeadingNormalization> FindLeadingNormalization(const Model& model, const Entry& entry,
                                                             size_t position);

// Makes identities of its nodes, so that all others keep their origins.
void RemoveNormalization(const LeadingNormalization& found, Subgraph& graph);

// Makes a float model take normalized values, by turning them back into raw ones first.
void PrependInverse(const LiftedInput& lifted, const Entry& entry, Model& model);

// The opposite of lifting: a float input that takes (pixel - mean) / std then takes the pixels, as
// uint8, or less 128 as int8. Returns how its new real values follow from the earlier ones.
LiftedInput MakeInputTakeBytes(const LiftedInput& pixels, DType type, const Entry& entry,
                               Model& model);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ENDS_LEADING_NORMALIZATION_H_
