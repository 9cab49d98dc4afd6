#ifndef TFLQ_CONVERTER_ALLOCATE_MIN_CUT_H_
#define TFLQ_CONVERTER_ALLOCATE_MIN_CUT_H_

#include <cstdint>
#include <vector>

namespace tflq {

// The cheapest way to part a directed graph between two of its vertices, by Dinitz's algorithm
// (1970): push flow along shortest paths until none is left.
class MinCut {
 public:
  explicit MinCut(int32_t vertices) : arcs_of_(vertices) {}

  // `cost` is paid if `from` ends up on the side of the source, and `to` does not.
  void AddArc(int32_t from, int32_t to, double cost);

  // For each vertex, whether it is on the source's side. Of equal cuts, that side is the smallest.
  std::vector<bool> Solve(int32_t source, int32_t sink);

 private:
  struct Arc {
    int32_t to = 0;
    double room = 0;
  };

  void MeasureDistances(int32_t source);
  // Returns false if there was no path.
  bool Augment(int32_t source, int32_t sink);

  // Arc i ^ 1 is the reverse of arc i.
  std::vector<Arc> arcs_;
  std::vector<std::vector<int32_t>> arcs_of_;
  // From the source, or -1.
  std::vector<int32_t> distance_;
  // For each vertex, how many of its arcs lead nowhere at these distances.
  std::vector<size_t> tried_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_MIN_CUT_H_
