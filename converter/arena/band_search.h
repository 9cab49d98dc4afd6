#ifndef TFLQ_CONVERTER_ARENA_BAND_SEARCH_H_
#define TFLQ_CONVERTER_ARENA_BAND_SEARCH_H_

#include "converter/arena/bands.h"

namespace tflq {

// Some stages of a graph, and what is predicted of it once they are computed in bands.
struct Banding {
  std::vector<Stage> stages;
  // The most bytes that are alive at once.
  int64_t peak = 0;
  // What it adds: to the interpreter's records, and in multiply-adds and copied bytes.
  int64_t lasting = 0;
  int64_t work = 0;
};

// For each of many peaks, down to the lowest, the bandings that add the least work and the fewest
// records. They are sorted by work.
std::vector<Banding> FindBandings(const Subgraph& graph,
                                  std::span<const std::optional<RowAccess>> accesses,
                                  const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ARENA_BAND_SEARCH_H_
