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

std::string Reversed(const std::string& text) { return {text.rbegin(), text.rend()}; }

}  // namespace

std::string FileStem(const std::string& name) { return LastPart(PathKey(name, false)); }

FilePairing::FilePairing(const std::vector<std::string>& names, Likeness least)
    : names_(names), least_(least) {
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string key = PathKey(names[i], least < kNested);
    by_end_.emplace(Reversed(key), i);
    if (least == kSuffixed) by_stem_.emplace(LastPart(key), i);
  }
}

// Each class folder may have its own "0.jpg", so names with the same stem are only gone through
// where no closer match exists.
std::vector<size_t> FilePairing::MostAlike(const std::string& file, const std::string& key) const {
  std::vector<size_t> found;
  const auto add_equal = [&](const std::string& path) {
    for (auto [at, end] = by_end_.equal_range(Reversed(path)); at != end; ++at)
      found.push_back(at->second);
  };
  const auto add_starting = [&](const Index& index, const std::string& start) {
    for (auto at = index.lower_bound(start); at != index.end() && at->first.starts_with(start);
         ++at)
      found.push_back(at->second);
  };
  add_equal(key);
  Prefer(found, [&](size_t i) { return names_[i] == file; });
  if (!found.empty()) return found;

  add_starting(by_end_, Reversed(key));
  for (size_t slash = 0; (slash = key.find('/', slash + 1)) != key.npos;)
    add_equal(key.substr(slash));
  if (found.empty() && least_ <= kSameStem) add_starting(by_end_, Reversed("/" + LastPart(key)));
  std::ranges::sort(found);
  if (!found.empty()) return found;

  for (const char* separator : {"-", ".", "_"}) add_starting(by_stem_, LastPart(key) + separator);
  return found;
}

absl::StatusOr<std::vector<size_t>> FilePairing::Claim(const std::string& file) {
  const bool loose = least_ < kNested;
  const std::string key = PathKey(file, loose);
  const std::vector<size_t> best = MostAlike(file, key);
  if (best.empty()) return best;
  const std::string& owner = owners_.try_emplace(best[0], file).first->second;
  TFLQ_ENSURE(loose ? owner == file : PathKey(owner, loose) == key, "'", names_[best[0]],
              "' may be for ", owner, " or for ", file, "; name its folder too");
  return best;
}

}  // namespace tflq::data_io
