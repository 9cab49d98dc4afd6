#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/expect.h"

namespace tflq::fuzz {
namespace {

// Each file is named TARGET-WHAT, and once made that target crash, hang or trip a sanitizer.
TEST(Findings, AreHarmlessNow) {
  for (const auto& entry : std::filesystem::directory_iterator(TFLQ_FINDINGS_DIR)) {
    const std::string name = entry.path().filename().string();
    const auto* target = std::ranges::find(kTargets, name.substr(0, name.find('-')), &Target::name);
    ASSERT_NE(target, std::end(kTargets)) << name;
    const Bytes input = testing::Must(ReadFile(entry.path().string()));
    EXPECT_EXIT((target->run(input.span()), std::_Exit(0)), ::testing::ExitedWithCode(0), "")
        << name;
  }
}

}  // namespace
}  // namespace tflq::fuzz
