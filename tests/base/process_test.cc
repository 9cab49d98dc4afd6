#include "base/process.h"

#include <chrono>

#include "base/file.h"
#include "base/system/paths.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

TEST(RunProgram, PassesArgumentsUnchangedAndKeepsBothStreamsAndTheStatus) {
  std::vector<std::string> command = {TFLQ_CHILD_PROGRAM};
  std::string expected;
  for (const char* argument : {"", "a b", "é 模型", "say \"so\"", "C:\\a b\\", "\\\\\"", "*"}) {
    command.emplace_back(argument);
    expected += Cat("[", argument, "]");
  }
  const ProgramResult result = Must(RunProgram(command, {}, ""));
  EXPECT_EQ(result.standard_output, expected);
  EXPECT_EQ(result.standard_error, "complaint");
  EXPECT_EQ(result.exit_status, 7);
}

TEST(RunProgram, ReportsAMissingProgram) {
  EXPECT_TRUE(FailsWith(RunProgram({"tflq-no-such-program"}, {}, ""), "it cannot be run"));
}

TEST(RunProgram, KillsTheProgramOfACancelledJob) {
  const Job job = {.progress = [](std::string_view, int64_t, int64_t) { return false; }};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(absl::IsCancelled(RunProgram({TFLQ_CHILD_PROGRAM, "sleep"}, job, "stage").status()));
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(30));
}

TEST(TemporaryFolder, GoesAwayWithItsFiles) {
  std::string path;
  {
    const TemporaryFolder folder = Must(TemporaryFolder::Create());
    path = folder.Path("");
    Must(WriteFileAtomically(folder.Path("é"), "x"));
    EXPECT_TRUE(sys::IsFolder(path));
  }
  EXPECT_FALSE(sys::Exists(path));
}

}  // namespace
}  // namespace tflq::testing
