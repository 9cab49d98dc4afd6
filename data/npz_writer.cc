#include "data/npz_writer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "base/file.h"
#include "data/formats/npy.h"
#include "data/formats/zip_writer.h"

namespace tflq::data_io {
namespace {

using Form = std::pair<DType, Shape>;

// One sample's values for one name.
struct Record {
  const Form* form = nullptr;
  int64_t offset = 0;
  uint32_t crc = 0;

  int64_t size() const { return ByteSize(form->first, NumElements(form->second)); }
};

// Sizes are known only at the end, and come first in the file, so the values wait in a spool.
class SpooledWriter : public NpzWriter {
 public:
  SpooledWriter(std::string path, std::vector<std::string> names, int64_t samples)
      : path_(std::move(path)),
        names_(std::move(names)),
        records_(names_.size(), std::vector<Record>(samples)) {}

  absl::Status Put(int64_t sample, size_t name, DType type, std::span<const int32_t> shape,
                   std::span<const uint8_t> bytes) override {
    if (name >= names_.size() || sample < 0 || sample >= std::ssize(records_[name]) ||
        std::ssize(bytes) != ByteSize(type, NumElements(shape))) {
      TFLQ_RETURN_IF_ERROR(Annotate(NpyHeader(type, shape).status(), path_));
      return absl::InternalError(Cat(path_, ": sample ", sample, " does not fit the file"));
    }
    const uint32_t crc = Crc32(bytes);
    const std::lock_guard lock(mutex_);
    const Form& form = *forms_.emplace(type, Shape(shape.begin(), shape.end())).first;
    records_[name][sample] = {&form, spool_.size(), crc};
    return Annotate(spool_.Append(bytes), path_);
  }

  absl::Status Finish() override {
    ZipWriter zip;
    std::map<std::string, int> uses;
    for (size_t i = 0; i < names_.size(); ++i) {
      const int earlier = uses[names_[i]]++;
      const std::string key = earlier == 0 ? names_[i] : Cat(names_[i], "#", earlier + 1);
      TFLQ_RETURN_IF_ERROR(Annotate(AddArrays(key, records_[i], zip), Cat(path_, ": '", key, "'")));
    }
    const BytesPtr values = std::move(spool_).Finish();
    return zip.Write(*values, path_);
  }

 private:
  static absl::Status AddArray(const std::string& key, const Shape& shape,
                               std::span<const Record> records, ZipWriter& zip) {
    TFLQ_ASSIGN_OR_RETURN(const std::string header, NpyHeader(records[0].form->first, shape));
    uint32_t crc = Crc32(AsBytes(header));
    std::vector<ZipWriter::Stretch> stretches;
    for (const Record& record : records) {
      crc = CrcShare(crc, record.size()) ^ record.crc;
      stretches.push_back({record.offset, record.size()});
    }
    return zip.Add(key + ".npy", header, stretches, crc);
  }

  static absl::Status AddArrays(const std::string& key, std::span<const Record> records,
                                ZipWriter& zip) {
    if (std::ranges::count(records, nullptr, &Record::form) > 0) {
      return absl::InternalError("a sample was never written");
    }
    if (std::ranges::count(records, records[0].form, &Record::form) == std::ssize(records)) {
      Shape shape = records[0].form->second;
      shape.insert(shape.begin(), static_cast<int32_t>(records.size()));
      return AddArray(key, shape, records, zip);
    }
    for (size_t i = 0; i < records.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(
          AddArray(Cat(key, "/", i), records[i].form->second, records.subspan(i, 1), zip));
    }
    return absl::OkStatus();
  }

  std::string path_;
  std::vector<std::string> names_;
  std::mutex mutex_;
  std::set<Form> forms_;
  std::vector<std::vector<Record>> records_;
  Spool spool_;
};

}  // namespace

}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<std::unique_ptr<NpzWriter>> NpzWriter::Create(const std::string& path,
                                                             std::vector<std::string> names,
                                                             int64_t samples) {
  TFLQ_ENSURE(samples > 0 && samples <= INT32_MAX, path, ": cannot save ", samples, " samples");
  return std::make_unique<data_io::SpooledWriter>(path, std::move(names), samples);
}

absl::Status DumpSamples(const SampleSource& samples, const Entry& entry, const std::string& path,
                         const Job& job) {
  std::vector<std::string> names;
  for (const NamedTensor& input : entry.inputs) names.push_back(input.name);
  TFLQ_ASSIGN_OR_RETURN(const auto writer, NpzWriter::Create(path, names, samples.size()));
  std::vector<Sample> held(std::max(job.threads, 1));
  TFLQ_RETURN_IF_ERROR(
      ParallelFor(job, "saving inputs", samples.size(), [&](int worker, int64_t index) {
        Sample& sample = held[worker];
        TFLQ_RETURN_IF_ERROR(samples.Read(index, sample));
        for (size_t i = 0; i < sample.size(); ++i) {
          TFLQ_RETURN_IF_ERROR(
              writer->Put(index, i, sample[i].type, sample[i].shape, sample[i].bytes));
        }
        return absl::OkStatus();
      }));
  return writer->Finish();
}

}  // namespace tflq
