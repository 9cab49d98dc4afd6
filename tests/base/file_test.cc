#include "base/file.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

namespace fs = std::filesystem;

std::string Content(const std::string& path) {
  const Bytes bytes = Must(ReadFile(path));
  return {bytes.span().begin(), bytes.span().end()};
}

class FileTest : public ::testing::Test {
 protected:
  void SetUp() override {
    folder_ = ::testing::TempDir() + "tflq_file_XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/out";
  }
  void TearDown() override { fs::remove_all(folder_); }

  int64_t FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  // In a child process: files may not grow past 1000 bytes, as on a full disk.
  [[noreturn]] void WriteTooMuch(void (*on_signal)(int)) const {
    const rlimit no_core{0, 0};
    const rlimit small{1000, 1000};
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_FSIZE, &small);
    std::signal(SIGXFSZ, on_signal);
    _exit(WriteFileAtomically(path_, std::string(5000, 'x')).ok() ? 0 : 3);
  }

  std::string folder_;
  std::string path_;
};

TEST_F(FileTest, ReadsBackEmptySmallAndLargeFiles) {
  for (const size_t size : {0, 5, 200'000}) {
    const std::string content(size, 'a');
    Must(WriteFileAtomically(path_, content));
    EXPECT_EQ(Content(path_), content);
  }
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(FileTest, WhatWasReadOutlastsATruncation) {
  Must(WriteFileAtomically(path_, std::string(200'000, 'a')));
  const Bytes bytes = Must(ReadFile(path_));
  fs::resize_file(path_, 0);
  EXPECT_EQ(bytes.span().back(), 'a');
}

TEST_F(FileTest, KeepsLinksAndPermissions) {
  Must(WriteFileAtomically(path_, "old"));
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("out", folder_ + "/link");
  Must(WriteFileAtomically(folder_ + "/link", "new"));
  EXPECT_TRUE(fs::is_symlink(folder_ + "/link"));
  EXPECT_EQ(Content(path_), "new");
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(FileTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  Must(WriteFileAtomically(path_, "old"));
  EXPECT_EXIT(WriteTooMuch(SIG_IGN), ::testing::ExitedWithCode(3), "");
  EXPECT_EQ(Content(path_), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(FileTest, AKilledWriteLeavesNoOutput) {
  EXPECT_EXIT(WriteTooMuch(SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_FALSE(fs::exists(path_));
}

TEST_F(FileTest, WritesToAndReadsFromAPipe) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  Must(WriteFileAtomically(Cat("/dev/fd/", ends[1]), "through"));
  close(ends[1]);
  EXPECT_EQ(Content(Cat("/dev/fd/", ends[0])), "through");
  close(ends[0]);
}

TEST_F(FileTest, ErrorsNameThePathAndAreNeverMisuse) {
  EXPECT_TRUE(FailsWith(ReadFile(path_), path_ + ": No such file"));
  EXPECT_TRUE(FailsWith(WriteFileAtomically(path_ + "/deeper", "x"), path_ + "/deeper"));
  for (const absl::Status& status :
       {ReadFile(folder_).status(), WriteFileAtomically(folder_, "x")}) {
    EXPECT_TRUE(FailsWith(status, "Is a directory"));
    EXPECT_FALSE(absl::IsFailedPrecondition(status));
  }
}

}  // namespace
}  // namespace tflq::testing
