// Boxes, from COCO's JSON and from YOLO's text files.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/system/files.h"
#include "data/annotations/readers.h"
#include "data/formats/table.h"
#include "data/image/decode.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

using Json = nlohmann::json;

struct PixelSize {
  int32_t width = 0;
  int32_t height = 0;
};

// Upright, as the images are fed. 0 by 0 for the samples that are not image files.
absl::StatusOr<std::vector<PixelSize>> SampleImageSizes(const AnnotationRequest& request) {
  std::vector<PixelSize> sizes(request.samples.size());
  TFLQ_RETURN_IF_ERROR(
      ParallelFor(request.job, "measuring images", std::ssize(sizes), [&](int, int64_t i) {
        const std::string path = request.samples.Name(i);
        const absl::StatusOr<BytesPtr> file =
            request.data.open_file ? request.data.open_file(path) : OpenFile(path);
        if (KindOfContent(file) != FileKind::kImage) return absl::OkStatus();
        TFLQ_ASSIGN_OR_RETURN(const auto bytes, Named((*file)->Read(0, (*file)->size()), path));
        TFLQ_ASSIGN_OR_RETURN(const Image image,
                              Named(DecodeImage(bytes, request.options.limits), path));
        sizes[i] = {image.width(), image.height()};
        return absl::OkStatus();
      }));
  return sizes;
}

// The view in other units, in which the whole image has the size `width` by `height`.
Rectangle ViewInUnits(const ImageFit& fit, PixelSize size, double width, double height) {
  const Rectangle view = fit.View(size.width, size.height);
  const double x_unit = width / size.width;
  const double y_unit = height / size.height;
  return {view.x * x_unit, view.y * y_unit, view.width * x_unit, view.height * y_unit};
}

void Serve(std::vector<Annotation> annotations, Labels& labels) {
  const auto all = std::make_shared<const std::vector<Annotation>>(std::move(annotations));
  labels.read = [all](int64_t sample) { return (*all)[sample]; };
}

// Labelling tools write an empty file for a picture without objects.
absl::StatusOr<std::string> LabelText(const std::string& path) {
  const std::optional<sys::FileFacts> facts = sys::FactsOf(path);
  if (facts && facts->is_regular && facts->size == 0) return "";
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, OpenFile(path));
  return ReadText(std::move(file));
}

struct CocoImage {
  PixelSize size;
  std::vector<LabelledBox> boxes;
};

struct CocoFile {
  std::vector<std::string> names;
  std::vector<CocoImage> images;
  std::map<int32_t, std::string> categories;
};

// Throws where a field is missing or has another type; `place` then tells where.
absl::StatusOr<CocoFile> ParseCoco(const std::string& text, std::string& place) {
  const Json root = Json::parse(text);
  CocoFile coco;
  std::map<Json, size_t> image_of_id;
  for (const Json& image : root.at("images")) {
    place = Cat(" in entry ", coco.images.size(), " of its images");
    TFLQ_ENSURE(image.at("id").is_primitive(), "the id", place, " is no number or text");
    TFLQ_ENSURE(image_of_id.emplace(image.at("id"), coco.images.size()).second,
                "two images have the id ", image.at("id").dump());
    coco.names.push_back(image.value("file_name", ""));
    coco.images.push_back({{image.value("width", 0), image.value("height", 0)}});
  }
  place = " in its categories";
  for (const Json& category : root.at("categories")) {
    const int32_t id = category.at("id");
    coco.categories[id] = category.value("name", Cat(id));
  }
  int64_t count = 0;
  place = "";
  for (const Json& annotation : root.at("annotations")) {
    place = Cat(" in entry ", count++, " of its annotations");
    const auto image = image_of_id.find(annotation.at("image_id"));
    TFLQ_ENSURE(image != image_of_id.end(), "the image_id", place, " is not among its images");
    const int32_t category = annotation.at("category_id");
    TFLQ_ENSURE(coco.categories.contains(category), "the category_id", place,
                " is not among its categories");
    const std::vector<double> box = annotation.at("bbox");
    TFLQ_ENSURE(box.size() == 4 && box[2] >= 0 && box[3] >= 0, "the bbox", place,
                " is not [x, y, width, height]");
    const auto flag = annotation.find("iscrowd");
    const bool crowd =
        flag != annotation.end() && (flag->is_boolean() ? flag->get<bool>() : *flag == 1);
    coco.images[image->second].boxes.push_back({{box[0], box[1], box[2], box[3]}, category, crowd});
  }
  return coco;
}

absl::StatusOr<CocoFile> ReadCocoFile(const std::string& path) {
  TFLQ_ASSIGN_OR_RETURN(const std::string text, LabelText(path));
  std::string place;
  try {
    return ParseCoco(text, place);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return Invalid("it is not a COCO file with images, categories and annotations: ",
                   what.substr(what.find("] ") + 2), place);
  }
}

// Images may have been shrunk since they were labelled, which moves each side by up to a pixel.
bool SameProportions(PixelSize a, PixelSize b) {
  const double cross = std::abs(1.0 * a.width * b.height - 1.0 * a.height * b.width);
  return cross <= std::max(1.0 * a.width + a.height, 1.0 * b.width + b.height);
}

// "CLASS X Y WIDTH HEIGHT" about the centre, or "CLASS X1 Y1 X2 Y2 X3 Y3 ..." for an outline, in
// fractions of the image. For a pose model, the box's keypoints follow it.
absl::StatusOr<LabelledBox> ParseYoloLine(absl::string_view line, int32_t keypoint_values) {
  // Tools let boxes reach a little past the image; numbers beyond this are pixels.
  constexpr double kLargestFraction = 1.5;
  std::vector<double> n;
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(" \t,;"), absl::SkipEmpty())) {
    TFLQ_ENSURE(absl::SimpleAtod(word, &n.emplace_back()) && std::isfinite(n.back()), "'",
                std::string(word), "' is not a number");
  }
  if (keypoint_values > 0) {
    TFLQ_ENSURE(n.size() == 5 || std::ssize(n) == int64_t{5} + keypoint_values, "it has ", n.size(),
                " numbers, where a box has 5 and the model's keypoints have ", keypoint_values);
    n.resize(5);
  }
  const std::string if_pose =
      n.size() > 6 ? Cat("; if keypoints follow the box, give " TFLQ_OPTION(keypoint_values) " ",
                         n.size() - 5)
                   : "";
  TFLQ_ENSURE(n.size() >= 5 && n.size() % 2 == 1, "it has ", n.size(),
              " numbers, where a box has a class, a centre and a size", if_pose);
  TFLQ_ENSURE(n[0] >= 0 && n[0] <= INT32_MAX && n[0] == std::trunc(n[0]), n[0],
              " is not a class number");
  TFLQ_ENSURE(*std::max_element(n.begin() + 1, n.end()) <= kLargestFraction,
              "its coordinates are not fractions of the image's size", if_pose);
  const auto category = static_cast<int32_t>(n[0]);
  if (n.size() == 5) {
    TFLQ_ENSURE(n[3] >= 0 && n[4] >= 0, "its size is negative");
    return LabelledBox{{n[1] - n[3] / 2, n[2] - n[4] / 2, n[3], n[4]}, category};
  }
  double left = n[1], top = n[2], right = n[1], bottom = n[2];
  for (size_t i = 3; i < n.size(); i += 2) {
    left = std::min(left, n[i]);
    right = std::max(right, n[i]);
    top = std::min(top, n[i + 1]);
    bottom = std::max(bottom, n[i + 1]);
  }
  return LabelledBox{{left, top, right - left, bottom - top}, category};
}

absl::StatusOr<std::vector<LabelledBox>> ReadYoloFile(const std::string& file,
                                                      const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(const std::string text, LabelText(Cat(request.path, "/", file)));
  std::vector<LabelledBox> boxes;
  int64_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    TFLQ_ASSIGN_OR_RETURN(boxes.emplace_back(), Named(ParseYoloLine(line, request.keypoint_values),
                                                      Cat("line ", number)));
  }
  return boxes;
}

// The files with boxes that belong to no image. Other text files, such as a list of the images,
// hold none.
std::vector<std::string> LeftOverFiles(const Pairs& pairs, const AnnotationRequest& request) {
  std::vector<std::string> files = pairs.labels_without_sample;
  std::erase_if(files, [&](const std::string& file) {
    return ReadYoloFile(file, request).value_or(std::vector<LabelledBox>()).empty();
  });
  return files;
}

}  // namespace

absl::StatusOr<Labels> ReadCocoBoxes(const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(CocoFile coco, ReadCocoFile(request.path));
  TFLQ_ASSIGN_OR_RETURN(const Pairs pairs, PairWithSamples(coco.names, request.data));
  const std::vector<int64_t>& places = pairs.places;
  TFLQ_ASSIGN_OR_RETURN(const std::vector<PixelSize> sizes, SampleImageSizes(request));
  TFLQ_ASSIGN_OR_RETURN(const ImageFit fit, FitOf(request));
  std::vector<Annotation> annotations;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const std::string name = request.samples.Name(i);
    TFLQ_ENSURE(places[i] >= 0, "none of its images has the file_name of ", name);
    CocoImage& image = coco.images[places[i]];
    const PixelSize stated = image.size.width > 0 && image.size.height > 0 ? image.size : sizes[i];
    const PixelSize actual = sizes[i].width > 0 ? sizes[i] : stated;
    TFLQ_ENSURE(stated.width > 0, "it gives no width and height for ", name);
    TFLQ_ENSURE(SameProportions(stated, actual), "it gives ", name, " a size of ", stated.width,
                " x ", stated.height, ", but the upright image has ", actual.width, " x ",
                actual.height);
    annotations.push_back(
        {ViewInUnits(fit, actual, stated.width, stated.height), std::move(image.boxes)});
  }
  Labels labels = {.category_names = std::move(coco.categories), .categories_are_ids = true};
  Serve(std::move(annotations), labels);
  return labels;
}

absl::StatusOr<Labels> ReadYoloBoxes(const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<std::string> files, LabelFilesIn(request.path, ".txt"));
  Labels labels;
  // Labelling tools leave the names of the classes beside the boxes.
  if (std::erase(files, "classes.txt") > 0) {
    TFLQ_ASSIGN_OR_RETURN(const std::string text, LabelText(request.path + "/classes.txt"));
    for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
      labels.category_names.emplace(labels.category_names.size(), absl::StripAsciiWhitespace(line));
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const Pairs pairs, PairWithSamples(files, request.data));
  const std::vector<int64_t>& places = pairs.places;
  TFLQ_ENSURE(std::ssize(pairs.samples_without_label) < request.data.found, "none of its ",
              files.size(), " .txt files (", NameList(files), ") is named after a sample, such as ",
              request.samples.Name(0));
  const std::vector<std::string> left_over = LeftOverFiles(pairs, request);
  WarnOfUnusedLabels(left_over, pairs.samples_without_label, request);
  TFLQ_ASSIGN_OR_RETURN(const std::vector<PixelSize> sizes, SampleImageSizes(request));
  TFLQ_ASSIGN_OR_RETURN(const ImageFit fit, FitOf(request));
  std::vector<Annotation> annotations(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (sizes[i].width > 0) {
      annotations[i].view = ViewInUnits(fit, sizes[i], 1, 1);
    } else if (fit.mode != ResizeMode::kStretch) {
      return Misuse("YOLO files do not give the size that an image had before it was resized, and ",
                    request.samples.Name(i), " is no image file; give the images, or COCO JSON");
    }
    // An image without objects may have no file. But where files are left over too, the names have
    // most likely drifted apart, and the image may well show objects.
    annotations[i].is_known = places[i] >= 0 || left_over.empty();
    if (places[i] < 0) continue;
    const std::string& file = files[places[i]];
    TFLQ_ASSIGN_OR_RETURN(annotations[i].boxes, Named(ReadYoloFile(file, request), file));
  }
  Serve(std::move(annotations), labels);
  return labels;
}

}  // namespace tflq::data_io
