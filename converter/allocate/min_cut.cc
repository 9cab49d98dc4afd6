#include "converter/allocate/min_cut.h"

#include <algorithm>
#include <limits>

namespace tflq {

void MinCut::AddArc(int32_t from, int32_t to, double cost) {
  if (!(cost > 0) || from == to) return;
  arcs_of_[from].push_back(static_cast<int32_t>(arcs_.size()));
  arcs_.push_back({to, cost});
  arcs_of_[to].push_back(static_cast<int32_t>(arcs_.size()));
  arcs_.push_back({from, 0});
}

void MinCut::MeasureDistances(int32_t source) {
  distance_.assign(arcs_of_.size(), -1);
  tried_.assign(arcs_of_.size(), 0);
  distance_[source] = 0;
  std::vector<int32_t> queue = {source};
  for (size_t next = 0; next < queue.size(); ++next) {
    const int32_t vertex = queue[next];
    for (const int32_t arc : arcs_of_[vertex]) {
      if (arcs_[arc].room <= 0 || distance_[arcs_[arc].to] >= 0) continue;
      distance_[arcs_[arc].to] = distance_[vertex] + 1;
      queue.push_back(arcs_[arc].to);
    }
  }
}

bool MinCut::Augment(int32_t source, int32_t sink) {
  std::vector<int32_t> path;
  for (int32_t vertex = source; vertex != sink;
       vertex = path.empty() ? source : arcs_[path.back()].to) {
    if (tried_[vertex] == arcs_of_[vertex].size()) {
      if (path.empty()) return false;
      ++tried_[arcs_[path.back() ^ 1].to];
      path.pop_back();
    } else if (const int32_t arc = arcs_of_[vertex][tried_[vertex]];
               arcs_[arc].room > 0 && distance_[arcs_[arc].to] == distance_[vertex] + 1) {
      path.push_back(arc);
    } else {
      ++tried_[vertex];
    }
  }
  double flow = std::numeric_limits<double>::max();
  for (const int32_t arc : path) flow = std::min(flow, arcs_[arc].room);
  for (const int32_t arc : path) {
    arcs_[arc].room -= flow;
    arcs_[arc ^ 1].room += flow;
  }
  return true;
}

std::vector<bool> MinCut::Solve(int32_t source, int32_t sink) {
  for (MeasureDistances(source); distance_[sink] >= 0; MeasureDistances(source)) {
    while (Augment(source, sink)) continue;
  }
  std::vector<bool> reached;
  for (const int32_t distance : distance_) reached.push_back(distance >= 0);
  return reached;
}

}  // namespace tflq
