#include "data/npz_writer.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "data/formats/npy.h"

namespace tflq::data_io {
namespace {

using Form = std::pair<DType, Shape>;

// Where one sample's values for one name lie in the spool.
struct Record {
  const Form* form = nullptr;
  int64_t offset = 0;
};

// The .npy file of this shape that holds these records, which all have one form.
absl::StatusOr<BytesPtr> NpyOfRecords(const Shape& shape, std::span<const Record> records,
                                      const BytesPtr& spool) {
  const auto& [type, record_shape] = *records[0].form;
  TFLQ_ASSIGN_OR_RETURN(const std::string header, NpyHeader(type, shape));
  const int64_t each = ByteSize(type, NumElements(record_shape));
  const auto read = [=](int64_t offset, std::span<uint8_t> out) -> absl::Status {
    for (; offset < std::ssize(header) && !out.empty(); out = out.subspan(1))
      out[0] = header[offset++];
    for (offset -= std::ssize(header); !out.empty();) {
      const int64_t length = std::min(std::ssize(out), each - offset % each);
      TFLQ_RETURN_IF_ERROR(
          spool->ReadAt(records[offset / each].offset + offset % each, out.first(length)));
      out = out.subspan(length);
      offset += length;
    }
    return absl::OkStatus();
  };
  return std::make_shared<ByteSource>(header.size() + each * records.size(), read);
}

// An array's header states its shape, which is known only once all samples are in. Until then the
// values are kept in a spool.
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
    const std::lock_guard lock(mutex_);
    const Form& form = *forms_.emplace(type, Shape(shape.begin(), shape.end())).first;
    records_[name][sample] = {&form, spool_.size()};
    return Annotate(spool_.Append(bytes), path_);
  }

  absl::Status Finish() override {
    TFLQ_ASSIGN_OR_RETURN(const BytesPtr spool, Named(std::move(spool_).Finish(), path_));
    std::vector<std::pair<std::string, BytesPtr>> members;
    std::map<std::string, int> uses;
    for (size_t i = 0; i < names_.size(); ++i) {
      const int earlier = uses[names_[i]]++;
      const std::string key = earlier == 0 ? names_[i] : Cat(names_[i], "#", earlier + 1);
      const std::span<const Record> all = records_[i];
      if (std::ranges::count(all, nullptr, &Record::form) > 0) {
        return absl::InternalError(Cat(path_, ": a sample of '", key, "' was never written"));
      }
      const bool stacked = std::ranges::count(all, all[0].form, &Record::form) == std::ssize(all);
      for (size_t at = 0; at < (stacked ? 1 : all.size()); ++at) {
        Shape shape = all[at].form->second;
        if (stacked) shape.insert(shape.begin(), static_cast<int32_t>(all.size()));
        TFLQ_ASSIGN_OR_RETURN(BytesPtr npy,
                              Named(NpyOfRecords(shape, stacked ? all : all.subspan(at, 1), spool),
                                    Cat(path_, ": '", key, "'")));
        members.emplace_back(Cat(key, stacked ? "" : Cat("/", at), ".npy"), std::move(npy));
      }
    }
    return WriteZip(path_, members);
  }

 private:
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
