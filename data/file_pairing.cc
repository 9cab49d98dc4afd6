#include "data/file_pairing.h"

#include <algorithm>
#include <filesystem>

#include "base/system/paths.h"
#include "data/names.h"

namespace tflq::data_io {
namespace {

// "/cats/17" for ".\Cats\17.JPG". A table may give a stem such as "take.2", whose end must stay.
std::string PathKey(std::string name, bool any_extension) {
  std::ranges::replace(name, '\\', '/');
  std::filesystem::path path = sys::ToPath("/" + Folded(name));
  if (any_extension || IsSampleOrTable(name)) path.replace_extension();
  return sys::PathText(path.lexically_normal());
}

std::string LastPart(const std::string& key) { return key.substr(key.rfind('/') + 1); }

}  // namespace

std::string FileStem(const std::string& name) { return LastPart(PathKey(name, false)); }

FilePairing::FilePairing(const std::vector<std::string>& names, Likeness least)
    : names_(names), least_(least) {
  for (size_t i = 0; i < names.size(); ++i)
    by_stem_.emplace(LastPart(PathKey(names[i], least < kNested)), i);
}

absl::StatusOr<std::vector<size_t>> FilePairing::Claim(const std::string& file) {
  const bool loose = least_ < kNested;
  const std::string key = PathKey(file, loose);
  const std::string stem = LastPart(key);
  std::map<Likeness, std::vector<size_t>> found;
  for (auto [at, end] = by_stem_.equal_range(stem); at != end; ++at) {
    const std::string other = PathKey(names_[at->second], loose);
    const bool nested = key.ends_with(other) || other.ends_with(key);
    found[names_[at->second] == file ? kSameName
          : other == key             ? kSamePath
          : nested                   ? kNested
                                     : kSameStem]
        .push_back(at->second);
  }
  for (const char* separator : {"-", ".", "_"}) {
    const std::string start = stem + separator;
    for (auto at = by_stem_.lower_bound(start);
         least_ == kSuffixed && at != by_stem_.end() && at->first.starts_with(start); ++at)
      found[kSuffixed].push_back(at->second);
  }
  if (found.empty() || found.rbegin()->first < least_) return std::vector<size_t>();
  const std::vector<size_t>& best = found.rbegin()->second;
  const std::string& owner = owners_.try_emplace(best[0], file).first->second;
  TFLQ_ENSURE(loose ? owner == file : PathKey(owner, loose) == key, "'", names_[best[0]],
              "' may be for ", owner, " or for ", file, "; name its folder too");
  return best;
}

}  // namespace tflq::data_io
