#ifndef TFLQ_DATA_COLUMN_TITLES_H_
#define TFLQ_DATA_COLUMN_TITLES_H_

#include "data/formats/table.h"

// What the titles of a table's columns say about their meaning and their order.

namespace tflq::data_io {

bool IsTimeName(const std::string& title);
// "label", "true class" and "class_id", but not a measurement such as "target_temperature".
bool IsLabelTitle(const std::string& title);

// Whether a title differs from another of them only in a number or an axis letter, as "acc_x" does
// from "acc_y". Such a column is one of a series of measurements, and no target.
bool HasSibling(const std::string& title, const Cells& titles);

// Whether the titles are one series, but not in its order: z, y, x or f1, f10, f2. Of a grid,
// the quantities are judged.
bool AreOutOfOrder(const Cells& titles);

// Titles that give each of several quantities at each of several steps, as x0, y0, x1, y1 do.
struct TitleGrid {
  // For each quantity, the places of its titles step by step.
  std::vector<std::vector<size_t>> places;

  size_t quantities() const { return places.size(); }
  size_t steps() const { return places[0].size(); }
  // All places, for an input of [steps, quantities] or else of [quantities, steps].
  std::vector<size_t> Order(bool steps_first) const;
};
std::optional<TitleGrid> FindTitleGrid(const Cells& titles);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_COLUMN_TITLES_H_
