#ifndef TFLQ_CONVERTER_ALLOCATE_ALLOCATOR_H_
#define TFLQ_CONVERTER_ALLOCATE_ALLOCATOR_H_

#include <algorithm>
#include <vector>

#include "converter/allocate/forms.h"

// Chooses a form for each group of nodes, from predictions alone.

namespace tflq {

struct Allocation {
  // For each group of the table, an index into its forms.
  std::vector<size_t> forms;
  // With the conversions.
  Costs costs;
};

// What one unit of each cost is worth.
struct Prices {
  double loss = 0;
  double nanosecond = 0;
  double byte = 0;
  double widened = 0;
  // Of each live byte beyond those that the arena holds anyway.
  double arena_byte = 0;
  double arena_bytes = 0;
  // With so much widened, a model is no longer the one that was asked for, and more costs only time
  // and size. This applies to whole allocations.
  double most_for_operators = kInfinity;
  // The user asked for the fastest file, in whatever forms.
  bool rewards_speed = false;

  double Of(const Costs& costs) const {
    return loss * costs.loss + nanosecond * costs.nanoseconds + byte * costs.bytes +
           widened * costs.widened + arena_byte * std::max(costs.live_bytes - arena_bytes, 0.0);
  }
};

// Every group in its first form.
Allocation PlannedAllocation(const FormTable& table);

// The allocation of the least price. Each unit is wide or narrow, and an edge costs something only
// where its ends differ, so this is a minimum cut (Greig, Porteous and Seheult, 1989) and exact.
Allocation CheapestAllocation(const FormTable& table, const Prices& prices);

// The cheapest allocations as the price of loss rises from nothing, each with less loss than the
// one before. The first is the planned one. No other allocation has less loss for its price
// (Everett, 1963).
std::vector<Allocation> Frontier(const FormTable& table, Prices prices);

// The least loss within a number of bytes, for a table that offers only widths. From the smallest
// forms on, it takes the change that gains most for each byte while one fits. The result is over
// the limit if even the smallest forms are.
Allocation BestAllocationWithin(const FormTable& table, double most_bytes);

// Sets the choices of the groups that leave their planned form.
Choices Allocated(Choices choices, const FormTable& table, const Allocation& allocation);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_ALLOCATOR_H_
