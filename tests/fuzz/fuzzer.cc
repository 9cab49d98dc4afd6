// The libFuzzer program. TFLQ_FUZZ_TARGET names the target to run.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "graph/validate.h"
#include "schema/model_file.h"
#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tflq::fuzz {
namespace {

const Target& Chosen() {
  static const Target* const kChosen = [] {
    const char* name = std::getenv("TFLQ_FUZZ_TARGET");
    for (const Target& target : kTargets) {
      if (name != nullptr && target.name == name) return &target;
    }
    std::fputs("Set TFLQ_FUZZ_TARGET to a name from tests/fuzz/targets.h\n", stderr);
    std::_Exit(2);
  }();
  return *kChosen;
}

// Returns 0 if no mutation gave a valid model that fits.
size_t MutateAsModel(std::span<uint8_t> room, size_t size, unsigned seed) {
  constexpr int kAttempts = 8;
  const auto original = ReadModel(Bytes::Of(std::vector(room.data(), room.data() + size)), kLimits);
  std::mt19937 random(seed);
  for (int attempt = 0; original.ok() && attempt < kAttempts; ++attempt) {
    Model model = *original;
    bool valid = true;
    do {
      MutateModel(model, random);
      valid = Validate(model, kLimits).ok();
    } while (valid && random() % 3 == 0);
    if (!valid) continue;
    const auto pieces = WriteModel(model);
    if (!pieces.ok()) continue;
    const Bytes file = Join(*pieces);
    if (file.size() > room.size()) continue;
    std::ranges::copy(file.span(), room.begin());
    return file.size();
  }
  return 0;
}

}  // namespace
}  // namespace tflq::fuzz

// libsndfile 1.2.0 does not free its Vorbis decoder when it refuses a damaged Ogg file.
extern "C" const char* __lsan_default_suppressions() { return "leak:libvorbis\n"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tflq::fuzz::Chosen().run({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace tflq::fuzz;  // NOLINT(google-build-using-namespace)
  if (Chosen().name == "statistics" && (size < 16 || seed % 1024 == 0)) {
    const std::vector<uint8_t> valid = StatisticsSeed();
    size = std::min(valid.size(), max_size);
    std::copy_n(valid.begin(), size, data);
  }
  if (Chosen().structured && seed % 16 != 0) {
    if (const size_t made = MutateAsModel({data, max_size}, size, seed)) return made;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
