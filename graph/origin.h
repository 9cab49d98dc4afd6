#ifndef TFLQ_GRAPH_ORIGIN_H_
#define TFLQ_GRAPH_ORIGIN_H_

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace tflq {

// What a node or tensor stands for in the user's file. Rewrites keep origins and extend them, so
// flags, recipes, statistics and reports can use them as keys however the graph has changed.
//
// Steps are stored in recipes and statistics files. A step that has been released keeps its name
// and its meaning.
struct Origin {
  // The position of the operator or tensor in the file; -1 where there is none.
  int32_t subgraph = -1;
  int32_t index = -1;
  // Empty for that operator or tensor itself. Otherwise the role of something that rewrites made in
  // its place, with a part for each of them: "gate", or "3/square".
  std::string step;

  bool known() const { return index >= 0; }
  Origin Step(std::string_view name) const;
  // Without the last part of `step`.
  Origin Parent() const;
  // Whether this is `other`, or a step that was made from it.
  bool IsWithin(const Origin& other) const;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  friend auto operator<=>(const Origin&, const Origin&) = default;
};

struct Model;

// Makes each subgraph, node and tensor of a model that was just read its own origin.
void MarkOrigins(Model& model);

}  // namespace tflq

#endif  // TFLQ_GRAPH_ORIGIN_H_
