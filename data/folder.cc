#include "data/folder.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/system/paths.h"
#include "data/formats/zip.h"
#include "data/numbered_names.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

bool IsHidden(const std::string& name) {
  return name.starts_with('.') || name.find("/.") != name.npos || name.starts_with("__MACOSX");
}

absl::Status AddFolder(const std::string& below, std::set<fs::path>& visited, Listing& tree) {
  const std::string folder = tree.prefix + below;
  const fs::path path = sys::ToPath(folder);
  std::error_code error;
  // Symbolic links can lead back to a folder that was already listed.
  if (!visited.insert(fs::canonical(path, error)).second && !error) {
    ++tree.ignored;
    return absl::OkStatus();
  }
  if (!below.empty()) tree.names.push_back(below);
  std::vector<std::string> names;
  for (fs::directory_iterator next(path, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    std::error_code dangling;
    names.push_back(sys::PathText(next->path().filename()) +
                    (next->is_directory(dangling) ? "/" : ""));
  }
  TFLQ_ENSURE(!error, folder, ": cannot list the folder: ", error.message());
  tree.ignored += static_cast<int64_t>(std::erase_if(names, IsHidden));
  SortNames(names);
  for (const std::string& name : names) {
    if (!name.ends_with('/')) tree.names.push_back(below + name);
    if (name.ends_with('/')) TFLQ_RETURN_IF_ERROR(AddFolder(below + name, visited, tree));
  }
  return absl::OkStatus();
}

// The names in each folder of an archive, by the folder's path.
using ArchiveFolders = std::map<std::string, std::set<std::string>>;

void AddArchiveFolders(const ArchiveFolders& folders, Listing& tree) {
  std::vector<std::string> pending = {""};
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (!path.empty()) tree.names.push_back(path);
    const auto folder = folders.find(path);
    if (folder == folders.end()) continue;
    std::vector<std::string> names(folder->second.begin(), folder->second.end());
    SortNames(names);
    for (auto name = names.rbegin(); name != names.rend(); ++name) pending.push_back(path + *name);
  }
}

absl::StatusOr<Listing> ListArchive(const std::string& path, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<ZipMember> members, ListZip(file));
  Listing tree = {.prefix = path + "/"};
  const auto by_path = std::make_shared<std::map<std::string, ZipMember>>();
  ArchiveFolders folders;
  for (const ZipMember& member : members) {
    std::string name = member.name;
    std::ranges::replace(name, '\\', '/');
    name = sys::PathText(sys::ToPath(name).lexically_normal().relative_path());
    tree.ignored += IsHidden(name) && !name.ends_with('/') ? 1 : 0;
    if (name.empty() || IsHidden(name)) continue;
    by_path->emplace(tree.prefix + name, member);
    // An archive need not list its folders.
    for (bool is_new = true; is_new && !name.empty();) {
      const size_t start = name.rfind('/', name.size() - 2) + 1;
      is_new = folders[name.substr(0, start)].insert(name.substr(start)).second;
      name.resize(start);
    }
  }
  AddArchiveFolders(folders, tree);
  tree.open = [by_path, limits](const std::string& name) {
    return by_path->at(name).Unpack(limits);
  };
  // Zipping a folder puts everything under that folder's name.
  const bool wrapped = tree.names.size() > 1 && tree.names[0].ends_with('/') &&
                       tree.names.back().starts_with(tree.names[0]);
  Listing inner = wrapped ? Below(tree, tree.names[0]) : tree;
  inner.ignored = tree.ignored;
  return inner;
}

bool HasWordAmong(const std::string& name, std::string_view list) {
  return std::ranges::any_of(Words(name), [&](const auto& word) { return IsAmong(word, list); });
}

constexpr std::string_view kImageWords =
    " image images img imgs jpegimages leftimg8bit rgb photos frames input inputs ";
constexpr std::string_view kMaskWords =
    " mask masks label labels ann annotation annotations gt gtfine groundtruth seg segmentation"
    " segmentations segmentationclass segmentationobject trimap trimaps matte mattes ";

// "a/17" for "a/17.png".
std::string WithoutExtension(const std::string& name) {
  return sys::PathText(sys::ToPath(name).replace_extension());
}

// The folders and files that hold masks or other annotations. A name such as "mask" is not enough,
// since it can be a class. It must lie beside images or a folder named like "images", or be named
// after its neighbour, as "17_mask.png" is after "17.jpg" and "train_masks/" after "train/".
std::set<std::string> FindAnnotations(const std::vector<std::string>& names) {
  const auto parent = [](const std::string& name) {
    return name.substr(0, name.rfind('/', name.size() - 2) + 1);
  };
  const auto own_name_has = [&](const std::string& name, std::string_view words) {
    return HasWordAmong(name.substr(parent(name).size()), words);
  };
  std::set<std::string> stems;
  std::set<std::string> parents_of_images;
  for (const std::string& name : names) {
    const bool is_image = KindOfFile(name) == FileKind::kImage;
    if (is_image || name.ends_with('/')) stems.insert(is_image ? WithoutExtension(name) : name);
    if (is_image || (name.ends_with('/') && own_name_has(name, kImageWords) &&
                     !own_name_has(name, kMaskWords))) {
      parents_of_images.insert(parent(name));
    }
  }
  std::set<std::string> found;
  for (const std::string& name : names) {
    const bool is_folder = name.ends_with('/');
    const size_t suffix = name.find_last_of("_-");
    // "face/" and "face_mask/" are two classes.
    const bool follows_neighbour =
        suffix != name.npos && suffix > parent(name).size() && !name.ends_with("mask/") &&
        stems.contains(name.substr(0, suffix) + (is_folder ? "/" : "")) &&
        HasWordAmong(name.substr(suffix), kMaskWords);
    if (follows_neighbour ||
        (is_folder && parents_of_images.contains(parent(name)) && own_name_has(name, kMaskWords)))
      found.insert(name);
  }
  return found;
}

// "labels.npy" and "index.csv", but not "label_3_take_1.npy", which is a sample.
bool IsLabelFile(const std::string& name, FileKind kind) {
  if (kind == FileKind::kImage || kind == FileKind::kSound) return false;
  const std::string stem = sys::PathText(sys::ToPath(name).stem());
  if (!IsSampleFile(name) && IsAmong(Folded(stem), " index metadata manifest readme license "))
    return true;
  return IsLabelName(stem) && stem.find_first_of("0123456789") == std::string::npos;
}

// The top-level folders are classes if all samples lie in them, unless they are a data set's
// splits. One such name does not decide that, since "train" is a class of vehicles too.
void SortOutFolders(std::vector<std::string> folders, Listing& listing) {
  for (const std::string& folder : folders) {
    const std::string name = Folded(folder.substr(0, folder.find_last_not_of("0123456789") + 1));
    const std::string word = name.substr(0, name.ends_with("set") ? name.size() - 3 : name.npos);
    if (HasWordAmong(
            word,
            " train training val valid validation dev test testing eval calib calibration ") &&
        Words(word).size() <= 2) {
      listing.splits.push_back(folder);
    }
  }
  if (listing.splits.size() < 2 || 2 * listing.splits.size() < folders.size())
    listing.splits.clear();
  const auto lies_on_top = [](const std::string& name) { return name.find('/') == name.npos; };
  if (!listing.splits.empty()) {
    listing.notes.inferred.push_back(
        Cat("the splits ", NameList(listing.splits), " are read together, and are not classes"));
  } else if (folders.size() > 1 && std::ranges::none_of(listing.names, lies_on_top)) {
    // Training tools number the classes in this order, with "class_10" before "class_2".
    std::ranges::sort(folders);
    listing.classes = std::move(folders);
  }
}

// Warns where files pair up by name, as images and their masks do.
void NotePairs(Listing& listing) {
  const std::vector<std::string>& classes = listing.classes;
  const bool beside_images =
      classes.size() == 2 && std::ranges::any_of(classes, [](const auto& name) {
        return HasWordAmong(name, " images imgs ");
      });
  std::map<std::string, int> uses;
  for (const std::string& name : listing.names)
    ++uses[WithoutExtension(name.substr(beside_images ? name.find('/') : 0))];
  if (uses.size() > 1 &&
      std::ranges::all_of(uses, [](const auto& use) { return use.second == 2; })) {
    listing.notes.warnings.push_back(Cat(
        "each name under ", listing.prefix, " occurs twice, and both files are taken for samples; ",
        "if one is a mask, give a folder or a list of the images alone"));
  }
}

}  // namespace

absl::StatusOr<Listing> ListTree(const std::string& path, const Limits& limits) {
  if (!sys::IsFolder(path)) return Named(ListArchive(path, limits), path);
  Listing tree = {.prefix = path.ends_with('/') ? path : path + "/"};
  std::set<fs::path> visited;
  TFLQ_RETURN_IF_ERROR(AddFolder("", visited, tree));
  return tree;
}

Listing Below(const Listing& tree, const std::string& folder) {
  Listing part = {.prefix = tree.prefix + folder, .open = tree.open};
  for (const std::string& name : tree.names) {
    if (name.starts_with(folder) && name != folder)
      part.names.push_back(name.substr(folder.size()));
  }
  return part;
}

absl::StatusOr<Listing> SamplesOf(Listing listing) {
  const std::vector<std::string> all = std::exchange(listing.names, {});
  const std::set<std::string> annotations = FindAnnotations(all);
  std::vector<std::string> folders;
  std::vector<std::string> tables;
  std::vector<std::string> texts;
  std::vector<std::string> others;
  std::string skipped_folder = "/";
  for (const std::string& name : all) {
    if (name.ends_with('/') && annotations.contains(name) && !name.starts_with(skipped_folder))
      skipped_folder = name;
    const bool is_annotation = name.starts_with(skipped_folder) || annotations.contains(name);
    if (name.ends_with('/')) {
      if (!is_annotation && name.find('/') + 1 == name.size())
        folders.push_back(name.substr(0, name.size() - 1));
      continue;
    }
    const bool by_content = !sys::ToPath(name).has_extension();
    const FileKind kind =
        by_content ? KindOfContent(listing.open(listing.prefix + name)) : KindOfFile(name);
    const bool is_sample = by_content ? kind != FileKind::kOther : IsSampleFile(name);
    const bool wanted = (is_sample || kind == FileKind::kTable || kind == FileKind::kText ||
                         kind == FileKind::kProse) &&
                        !is_annotation && !IsLabelFile(name, kind);
    (!wanted                    ? others
     : is_sample                ? listing.names
     : kind == FileKind::kTable ? tables
                                : texts)
        .push_back(name);
  }
  // Beside other samples, a table is an index of them or their labels, and so is a text file.
  const bool has_foreign = std::ranges::any_of(others, FindForeignFormat);
  for (std::vector<std::string>* lesser : {&tables, &texts}) {
    if (listing.names.empty() && !(lesser == &texts && has_foreign))
      std::swap(listing.names, *lesser);
    others.insert(others.end(), lesser->begin(), lesser->end());
  }
  listing.ignored += std::ssize(others);
  if (!others.empty()) listing.ignored_example = others[0];
  if (!annotations.empty())
    listing.notes.inferred.push_back(
        Cat("masks or labels, such as '", *annotations.begin(), "', are passed over"));
  const auto foreign = std::ranges::find_if(others, [&](const std::string& name) {
    const ForeignFormat* format = FindForeignFormat(name);
    return format != nullptr && (format->is_media || listing.names.empty());
  });
  const std::string advice =
      foreign == others.end() ? "" : Cat(*foreign, " is ", FindForeignFormat(*foreign)->advice);
  TFLQ_ENSURE(!listing.names.empty(), listing.prefix.substr(0, listing.prefix.size() - 1),
              ": the folder holds no images, sound, arrays or tables", advice.empty() ? "" : "; ",
              advice);
  if (!advice.empty())
    listing.notes.warnings.push_back("files that cannot be read were passed over: " + advice);
  if (!std::ranges::is_sorted(listing.names, ComesBefore))
    listing.notes.inferred.emplace_back("numbered files are in the order of their numbers");
  SortOutFolders(std::move(folders), listing);
  NotePairs(listing);
  return listing;
}

}  // namespace tflq::data_io
