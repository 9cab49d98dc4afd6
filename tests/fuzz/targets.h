#ifndef TFLQ_TESTS_FUZZ_TARGETS_H_
#define TFLQ_TESTS_FUZZ_TARGETS_H_

#include <cstdint>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "base/limits.h"
#include "graph/model.h"

// Each target takes any bytes. It may refuse them, but it must not crash, hang or trip a sanitizer.

namespace tflq::fuzz {

using Input = std::span<const uint8_t>;

// Small, so that a run takes milliseconds.
inline constexpr Limits kLimits = {.tensor_bytes = 1 << 17,
                                   .subgraph_depth = 4,
                                   .loop_iterations = 50,
                                   .image_pixels = 1 << 14,
                                   .archive_bytes = 1 << 20};

void ReadAndWriteModel(Input input);
void RunModel(Input input);
void ConvertModel(Input input);
void ConvertWithExtras(Input input);
void ReadContainer(Input input);
void ReadRecipe(Input input);
void ReadStatisticsFile(Input input);
// A valid input for ReadStatisticsFile.
std::vector<uint8_t> StatisticsSeed();

void ReadNpy(Input input);
void ReadNpz(Input input);
void ReadSafetensors(Input input);
void ReadZip(Input input);
void ReadCsv(Input input);
void ReadWav(Input input);
void ReadImage(Input input);
void ReadLabelFile(Input input);
void ReadLabelJson(Input input);
void ReadCoco(Input input);
void ReadYolo(Input input);

struct Target {
  std::string_view name;
  void (*run)(Input);
  // Inputs are mutated as models rather than as bytes.
  bool structured = false;
};

inline constexpr Target kTargets[] = {{"model", ReadAndWriteModel},
                                      {"run", RunModel, true},
                                      {"convert", ConvertModel, true},
                                      {"extras", ConvertWithExtras, true},
                                      {"litertlm", ReadContainer},
                                      {"recipe", ReadRecipe},
                                      {"statistics", ReadStatisticsFile},
                                      {"npy", ReadNpy},
                                      {"npz", ReadNpz},
                                      {"safetensors", ReadSafetensors},
                                      {"zip", ReadZip},
                                      {"csv", ReadCsv},
                                      {"wav", ReadWav},
                                      {"image", ReadImage},
                                      {"labels", ReadLabelFile},
                                      {"classes", ReadLabelJson},
                                      {"coco", ReadCoco},
                                      {"yolo", ReadYolo}};

// Changes one operator, option, shape, type, scale or constant of a valid model.
void MutateModel(Model& model, std::mt19937& random);

}  // namespace tflq::fuzz

#endif  // TFLQ_TESTS_FUZZ_TARGETS_H_
