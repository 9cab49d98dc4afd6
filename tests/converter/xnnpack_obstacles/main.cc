// For each model file that it is given, prints a line with why tflq expects XNNPACK to leave out an
// operator of it. The line is empty if there is no such reason. See
// tests/oracle/test_delegation.py.

#include <iostream>

#include "base/file.h"
#include "converter/targets/xnnpack.h"
#include "schema/model_file.h"

namespace tflq {

absl::StatusOr<std::string> ObstaclesIn(const std::string& path) {
  TFLQ_ASSIGN_OR_RETURN(const Bytes file, ReadFile(path));
  TFLQ_ASSIGN_OR_RETURN(const Model model, ReadModel(file));
  std::string obstacles;
  for (const Node& node : model.subgraphs[0].nodes)
    obstacles += XnnpackObstacle(model.subgraphs[0], node);
  return obstacles;
}

}  // namespace tflq

int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    const absl::StatusOr<std::string> obstacles = tflq::ObstaclesIn(path);
    if (!obstacles.ok()) {
      std::cerr << path << ": " << obstacles.status() << "\n";
      return 1;
    }
    std::cout << *obstacles << "\n";
  }
}
