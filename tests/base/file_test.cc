#include "base/file.h"

#ifndef _WIN32
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <csignal>
#include <filesystem>

#include "base/process.h"
#include "base/system/files.h"
#include "base/system/paths.h"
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
  FileTest() { fs::create_directory(sys::ToPath(folder_)); }

  int64_t FileCount() const {
    return std::distance(fs::directory_iterator(sys::ToPath(folder_)), {});
  }

  const TemporaryFolder temporary_ = Must(TemporaryFolder::Create());
  const std::string folder_ = temporary_.Path("modèles 模型");
  const std::string path_ = folder_ + "/out";
};

TEST_F(FileTest, MapsALargeFileWithRoomToReadPastItsEnd) {
  ASSERT_TRUE(WriteFileAtomically(path_, "start").ok());
  fs::resize_file(sys::ToPath(path_), kMappedBytes);
  const Bytes bytes = Must(ReadFile(path_));
  ASSERT_EQ(bytes.size(), kMappedBytes);
  EXPECT_EQ(std::string(bytes.data(), bytes.data() + 5), "start");
  const volatile uint8_t* past = bytes.data() + bytes.size();
  EXPECT_EQ(past[-1], 0);
  static_cast<void>(past[63]);
}

TEST_F(FileTest, SpilledPiecesComeBackJoined) {
  const Bytes pieces[] = {Bytes::Of<uint8_t>({1, 2}), {}, Bytes::Of(std::vector<uint8_t>(4094, 3))};
  const Bytes joined = SpillToDisk(pieces).value();
  ASSERT_EQ(joined.size(), 4096);
  EXPECT_EQ(joined.data()[1], 2);
  EXPECT_EQ(joined.data()[4095], 3);
}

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
  fs::resize_file(sys::ToPath(path_), 0);
  EXPECT_EQ(bytes.span().back(), 'a');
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

TEST_F(FileTest, ReplacesAFileOnlyWhenItIsPublished) {
  Must(WriteFileAtomically(path_, "old"));
  const std::unique_ptr<PendingFile> file = Must(PendingFile::Create(path_));
  Must(file->Write(std::vector<uint8_t>{'\n', 0x1a, '\r', '\n'}));
  EXPECT_EQ(Content(path_), "old");
  Must(file->Publish());
  EXPECT_EQ(Content(path_), "\n\x1a\r\n");
  EXPECT_EQ(FileCount(), 1);
}

TEST(NamelessFile, IsReadAtOffsetsBeyondFourGigabytes) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 5;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(sys::OpenNamelessFile(), std::fclose);
  ASSERT_NE(file, nullptr);
  ASSERT_EQ(sys::Seek(file.get(), kFar, SEEK_SET), 0);
  ASSERT_GE(std::fputs("ab", file.get()), 0);
  ASSERT_EQ(std::fflush(file.get()), 0);
  EXPECT_EQ(sys::Tell(file.get()), kFar + 2);
  uint8_t bytes[4] = {};
  EXPECT_EQ(sys::ReadAt(file.get(), kFar + 1, bytes), 1);
  EXPECT_EQ(bytes[0], 'b');
  EXPECT_EQ(sys::ReadAt(file.get(), kFar + 2, bytes), 0);
}

// Windows has no permission bits, limits on a file's size, or paths for descriptors.
#ifndef _WIN32

// In a child process: files may not grow past 1000 bytes, as on a full disk.
[[noreturn]] void WriteTooMuch(const std::string& path, void (*on_signal)(int)) {
  const rlimit no_core{0, 0};
  const rlimit small{1000, 1000};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &small);
  std::signal(SIGXFSZ, on_signal);
  _exit(WriteFileAtomically(path, std::string(5000, 'x')).ok() ? 0 : 3);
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
  EXPECT_EXIT(WriteTooMuch(path_, SIG_IGN), ::testing::ExitedWithCode(3), "");
  EXPECT_EQ(Content(path_), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(FileTest, AKilledWriteLeavesNoOutput) {
  EXPECT_EXIT(WriteTooMuch(path_, SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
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

#endif

}  // namespace
}  // namespace tflq::testing
