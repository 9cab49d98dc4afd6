#ifndef TFLQ_CONVERTER_PLAN_RECORD_H_
#define TFLQ_CONVERTER_PLAN_RECORD_H_

#include "converter/plan/plan.h"

namespace tflq {

// Fills in the operators of a record, and adds the warnings that a plan gives cause
// for.
void RecordPlan(const Model& original, const CalibratedModel& calibrated, const Plan& plan,
                const PlanOptions& options, ConversionRecord& record);

Choices ChoicesOf(const Plan& plan);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_RECORD_H_
