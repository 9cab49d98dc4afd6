#include "verification/metric/result.h"

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "verification/wording.h"

namespace tflq {

std::string PairedFigure::ValueText(double value) const {
  return scale == FigureScale::kPercent ? Percentage(value) : absl::StrFormat("%.6g", value);
}

std::string PairedFigure::DropText() const {
  if (scale == FigureScale::kPercent) return Cat("a drop of ", Fixed(drop, 2), " points");
  return Cat(scale == FigureScale::kLoss ? "a rise of " : "a drop of ", Brief(drop));
}

std::string PairedFigure::IntervalText() const {
  const auto text = [&](double end) {
    return scale == FigureScale::kPercent ? Fixed(end, 2) : Brief(end);
  };
  return interval ? Cat(text(interval->lo), " to ", text(interval->hi)) : "";
}

}  // namespace tflq
