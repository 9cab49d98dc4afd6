#ifndef TFLQ_API_TFLQ_H_
#define TFLQ_API_TFLQ_H_

#include "tflq/options.h"
#include "tflq/types.h"

// The C++ interface. No function prints, exits, aborts or throws, and all may be called from
// several threads at once.

namespace tflq::api {
inline namespace v1 {

struct Report {
  // What Quantize or Calibrate made.
  Blob output;
  // Every gate holds.
  bool passed = true;
  // Sentences for people, like the summary; their wording may change.
  std::vector<std::string> failed_gates;
  std::vector<std::string> warnings;
  std::string summary;
  // For programs. Fields are added, and never removed or changed.
  std::string json;
  // Those that Options::documents asked for.
  std::map<Document, std::string> documents;
};

// Quantizes a float model, then reads the result back and verifies it against the original.
TFLQ_EXPORT Result<Report> Quantize(const Blob& model, const Options& options);

// Compares any two models with like inputs and outputs on Options::evaluation.
TFLQ_EXPORT Result<Report> Verify(const Blob& reference, const Blob& candidate,
                                  const Options& options);

// Describes a model's signatures, operators and quantization.
TFLQ_EXPORT Result<Report> Inspect(const Blob& model, const Options& options);

// Gathers the statistics of Options::calibration, for Options::statistics.
TFLQ_EXPORT Result<Report> Calibrate(const Blob& model, const Options& options);

// Runs one signature on Options::evaluation, and streams its outputs to an .npz file.
TFLQ_EXPORT Result<Report> Run(const Blob& model, const Options& options,
                               const std::string& output_path);

// Reads a file. From 256 MiB on it is mapped, and must not be shortened while the blob lives.
TFLQ_EXPORT Result<Blob> LoadFile(const std::string& path);
// The file appears whole or not at all, and an earlier one stays whole until then.
TFLQ_EXPORT Status SaveFile(const std::string& path, std::span<const uint8_t> bytes);

// "MAJOR.MINOR.PATCH"
TFLQ_EXPORT const char* Version();

}  // namespace v1
}  // namespace tflq::api

#endif  // TFLQ_API_TFLQ_H_
