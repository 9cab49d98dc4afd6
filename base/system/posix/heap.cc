#include <cstddef>
#include <cstdlib>

#include "base/system/program.h"

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace tflq::sys {

#ifdef __GLIBC__
namespace {

constexpr int kMebibyte = 1 << 20;
constexpr int kKeptBytes = 256 * kMebibyte;
// The first bytes stay in small pages, since a 2 MiB page would add much to a small run's memory.
constexpr int kBytesInSmallPages = 8 * kMebibyte;
// Each arena keeps what its threads have freed, and by default there are eight for each processor.
constexpr int kMostArenas = 4;
constexpr int kDefaultTopPad = 128 << 10;

// Grows the heap in one step, which takes address space only, and asks for huge pages there.
void ReserveHugePages() {
  auto* before = static_cast<char*>(sbrk(0));
  mallopt(M_TOP_PAD, kKeptBytes - 8 * kMebibyte);
  void* volatile block = std::malloc(kMebibyte);
  std::free(block);
  mallopt(M_TOP_PAD, kDefaultTopPad);
  // Under a sanitizer or another allocator, the heap has not moved.
  const std::ptrdiff_t grown = static_cast<char*>(sbrk(0)) - before;
  if (grown <= kBytesInSmallPages) return;
  madvise(before + kBytesInSmallPages, grown - kBytesInSmallPages, MADV_HUGEPAGE);
}

}  // namespace

// Fitting takes and frees buffers of megabytes for each layer. By default glibc hands those back to
// the system, and every page of the next one faults anew.
void TuneHeap() {
  mallopt(M_MMAP_THRESHOLD, 16 * kMebibyte);
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
  mallopt(M_ARENA_MAX, kMostArenas);
  ReserveHugePages();
}
#else
void TuneHeap() {}
#endif

}  // namespace tflq::sys
