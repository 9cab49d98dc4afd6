#include "data/byte_source.h"
#include "data/image/decode.h"
#include "data/image/feed.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

class ImageFile : public SampleSource {
 public:
  ImageFile(std::string path, RequestPtr request)
      : path_(std::move(path)), request_(std::move(request)) {}

  int64_t size() const override { return 1; }
  std::string Name(int64_t) const override { return path_; }
  absl::Status Read(int64_t, Sample& sample) const override {
    sample.resize(1);
    return Annotate(Decode(sample[0]), path_);
  }

 private:
  absl::Status Decode(Array& out) const {
    // More than any encoding of a pixel takes, and room for embedded profiles and previews.
    constexpr int64_t kBytesPerPixel = 8;
    constexpr int64_t kSlack = int64_t{64} << 20;
    const DataOptions& options = request_->options;
    TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path_));
    if ((file->size() - kSlack) / kBytesPerPixel > options.limits.image_pixels) {
      return OverLimit("the file is too large for the image_pixels limit");
    }
    TFLQ_ASSIGN_OR_RETURN(const auto bytes, file->Read(0, file->size()));
    TFLQ_ASSIGN_OR_RETURN(Image image, DecodeImage(bytes, options.limits));
    return FeedImage(std::move(image), request_->inputs[0], options, out);
  }

  std::string path_;
  RequestPtr request_;
};

}  // namespace

absl::StatusOr<Opened> OpenImageSample(const std::string& path, const RequestPtr& request) {
  const InputSpec& input = request->inputs[0];
  TFLQ_RETURN_IF_ERROR(CheckTakesImages(input));
  Notes notes = NotesOnPixels("images", input);
  if (input.image && input.image->height_axis > (input.image->planar ? 1 : 0) &&
      input.shape[0] > 1) {
    notes.warnings.push_back(Cat("input '", input.name, "' has a batch of ", input.shape[0],
                                 ", which copies of each ", "image fill"));
  }
  return Opened{std::make_shared<ImageFile>(path, request), std::move(notes)};
}

}  // namespace tflq::data_io
