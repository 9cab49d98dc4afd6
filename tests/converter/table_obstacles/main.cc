// table_obstacles xnnpack|gpu|qualcomm|rockchip MODEL...
//
// For each model file, prints a line with why that table leaves out an operator of it. The line is
// empty if there is no such reason. The tests in tests/oracle hold it against the real toolchains.

#include <iostream>
#include <map>

#include "base/file.h"
#include "converter/targets/accelerator.h"
#include "converter/targets/xnnpack.h"
#include "schema/model_file.h"

namespace tflq {

absl::StatusOr<std::string> ObstaclesIn(const std::string& table, const std::string& path) {
  const std::map<std::string, decltype(Accelerator::obstacle)> readers = {
      {"xnnpack", XnnpackObstacle},
      {"gpu", kLiteRtGpu.obstacle},
      {"qualcomm", kHexagon.obstacle},
      {"rockchip", kRockchip.obstacle}};
  TFLQ_ENSURE(readers.contains(table), "there is no table ", table);
  TFLQ_ASSIGN_OR_RETURN(const Bytes file, ReadFile(path));
  TFLQ_ASSIGN_OR_RETURN(const Model model, ReadModel(file));
  std::string obstacles;
  for (const Node& node : model.subgraphs[0].nodes)
    obstacles += readers.at(table)(model.subgraphs[0], node);
  return obstacles;
}

}  // namespace tflq

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    const absl::StatusOr<std::string> obstacles = tflq::ObstaclesIn(argv[1], argv[i]);
    if (!obstacles.ok()) {
      std::cerr << argv[i] << ": " << obstacles.status() << "\n";
      return 1;
    }
    std::cout << *obstacles << "\n";
  }
}
