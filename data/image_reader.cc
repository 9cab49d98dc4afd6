#include <algorithm>

#include "data/image/decode.h"
#include "data/image/feed.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

absl::StatusOr<Image> LoadImage(const std::string& path, const Request& request) {
  // More than any encoding of a pixel takes, and room for embedded profiles and previews.
  constexpr int64_t kBytesPerPixel = 16;
  constexpr int64_t kSlack = int64_t{64} << 20;
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, request.open(path));
  if ((file->size() - kSlack) / kBytesPerPixel > request.options.limits.image_pixels) {
    return OverLimit("the file is too large for " TFLQ_OPTION(limit) " image-pixels");
  }
  TFLQ_ASSIGN_OR_RETURN(const auto bytes, file->Read(0, file->size()));
  return DecodeImage(bytes, request.options.limits);
}

// Says how an image of more than 8 bits is scaled, and warns where that looks unintended. A damaged
// file is left to fail when it is read.
void NoteDepth(const std::string& path, const Request& request, DataNotes& notes) {
  // What the 12 bits of a common sensor reach.
  constexpr float kTwelveBits = 4095;
  const absl::StatusOr<BytesPtr> file = request.open(path);
  const auto start = file.ok() ? (*file)->Peek(kImageSignatureBytes) : file.status();
  if (!start.ok() || !MayBeDeep(*start)) return;
  const absl::StatusOr<Image> image = LoadImage(path, request);
  if (!image.ok() || !image->deep()) return;
  float peak = 0;
  for (size_t i = 0; i < image->pixels(); ++i) {
    peak = std::max(peak, image->values()[i * image->depth()]);
  }
  const PixelScale& scale = request.inputs[0].scale;
  const bool narrowed = image->bits() == 16 && scale.for_eight_bits;
  notes.kinds = {Cat(image->bits(), "-bit images")};
  notes.inferred = {narrowed ? "16-bit pixels are first divided by 257, to 0..255"
                             : "pixels are taken at their full depth"};
  if (scale.for_eight_bits && peak <= (narrowed ? kTwelveBits : 1)) {
    notes.warnings.push_back(Cat(notes.kinds[0], " use little of their range, and come out almost ",
                                 "black; give " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std),
                                 " for their stored values"));
  } else if (!narrowed && peak > 255 && scale.stddev[0] > 1 && scale.stddev[0] <= 256) {
    notes.warnings.push_back(
        Cat(TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) " apply to the stored values of ",
            notes.kinds[0], "; if they are meant for pixels of 0..255, multiply both by 257"));
  }
}

}  // namespace

absl::StatusOr<Opened> OpenImageSample(const std::string& path, const RequestPtr& request) {
  const InputSpec& input = request->inputs[0];
  TFLQ_RETURN_IF_ERROR(CheckTakesImages(input));
  DataNotes notes = NotesOnImages("images", input, request->options);
  if (input.image && input.image->height_axis > (input.image->planar ? 1 : 0) &&
      input.shape[0] > 1) {
    notes.warnings.push_back(Cat("input '", input.name, "' has a batch of ", input.shape[0],
                                 ", which copies of each image fill"));
  }
  if (request->probes_images) NoteDepth(path, *request, notes);
  const auto feed = [=](int64_t, Array& out) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(Image image, LoadImage(path, *request));
    return FeedImage(std::move(image), request->inputs[0], request->options, out);
  };
  return Opened{SamplesOfFile(1, path, feed), std::move(notes)};
}

}  // namespace tflq::data_io
