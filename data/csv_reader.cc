#include <algorithm>
#include <cmath>

#include "data/table_layout.h"

namespace tflq::data_io {
namespace {

class CsvSamples : public SampleSource {
 public:
  CsvSamples(std::string path, Table table, TableLayout layout, RequestPtr request)
      : path_(std::move(path)),
        table_(std::move(table)),
        layout_(std::move(layout)),
        request_(std::move(request)) {}

  int64_t size() const override {
    return static_cast<int64_t>((table_.size() - layout_.first_row) / layout_.rows_per_sample);
  }
  std::string Name(int64_t index) const override { return RowName(FirstRow(index)); }
  absl::Status Read(int64_t index, Sample& sample) const override {
    std::vector<double> values;
    const size_t rows = layout_.rows_per_sample;
    for (size_t row = FirstRow(index); row < FirstRow(index) + rows; ++row) {
      if (const absl::Status status = AddRow(row, values); !status.ok())
        return Annotate(status, RowName(row));
    }
    const std::vector<double> by_row = layout_.transposed ? values : std::vector<double>();
    for (size_t i = 0; i < by_row.size(); ++i)
      values[i] = by_row[i % rows * layout_.columns.size() + i / rows];
    const absl::Status status = Feed(values, sample);
    return status.ok() ? status : Annotate(status, Name(index));
  }

 private:
  size_t FirstRow(int64_t index) const {
    return layout_.first_row + index * layout_.rows_per_sample;
  }
  std::string RowName(size_t row) const { return Cat(path_, ", line ", table_.line(row)); }

  absl::Status AddRow(size_t row, std::vector<double>& values) const {
    TFLQ_ASSIGN_OR_RETURN(Cells cells, table_.Row(row));
    for (const size_t column : layout_.passed_over) {
      if (column < cells.size()) cells[column].clear();
    }
    std::vector<size_t> own;
    for (size_t column = 0; layout_.ragged && column < cells.size(); ++column) {
      if (!std::ranges::binary_search(layout_.passed_over, column)) own.push_back(column);
    }
    while (!own.empty() && cells[own.back()].empty()) own.pop_back();
    const std::vector<size_t>& columns = layout_.ragged ? own : layout_.columns;
    TFLQ_ENSURE(FilledCells(cells) <= columns.size(), "it has ", FilledCells(cells),
                " values, where ", columns.size(), " are expected");
    for (const size_t column : columns) {
      const std::string_view cell = column < cells.size() ? cells[column] : std::string_view();
      const std::optional<double> value = table_.Number(cell);
      TFLQ_ENSURE(value, "column ", column + 1, ": ", table_.Complaint(cell));
      values.push_back(*value);
    }
    return absl::OkStatus();
  }

  absl::Status Feed(std::span<const double> values, Sample& sample) const {
    constexpr double kLargestExact = 0x1p53;
    sample.resize(request_->inputs.size());
    for (size_t i = 0; i < sample.size(); ++i) {
      const InputSpec& input = request_->inputs[i];
      Shape shape = input.shape;
      if (layout_.free_axis) {
        shape[*layout_.free_axis] = 1;
        const int64_t step = NumElements(shape);
        TFLQ_ENSURE(step > 0 && !values.empty() && values.size() % step == 0, values.size(),
                    " values do not fit ", input.Text());
        shape[*layout_.free_axis] = static_cast<int32_t>(values.size() / step);
      }
      TFLQ_ENSURE(NumElements(shape) <= values.size(), "its values do not fill ", input.Text());
      const std::span<const double> own = values.first(NumElements(shape));
      values = values.subspan(own.size());
      const bool is_wide = input.fed_type == DType::kInt64 || input.fed_type == DType::kUint64;
      TFLQ_ENSURE(!is_wide || std::ranges::none_of(
                                  own, [](double v) { return std::abs(v) >= kLargestExact; }),
                  "whole numbers from 2^53 on cannot be read from text; use an .npy file");
      const std::span bytes(reinterpret_cast<const uint8_t*>(own.data()), own.size_bytes());
      TFLQ_RETURN_IF_ERROR(FeedValues(DType::kFloat64, bytes, shape, input, sample[i]));
    }
    return absl::OkStatus();
  }

  std::string path_;
  Table table_;
  TableLayout layout_;
  RequestPtr request_;
};

}  // namespace

absl::StatusOr<Opened> OpenCsvSamples(const std::string& path, const RequestPtr& request) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, request->open(path));
  TFLQ_ASSIGN_OR_RETURN(Table table, Table::Open(std::move(file)));
  TFLQ_ASSIGN_OR_RETURN(TableLayout layout, FindTableLayout(table, *request));
  DataNotes notes = layout.notes;
  const std::string kind = layout.rows_per_sample > 1 ? "CSV windows" : "CSV rows";
  for (const InputSpec& input : request->inputs) {
    notes.Merge(input.NormalizesArrays() ? NotesOnPixels(kind, input)
                                         : NotesOnStoredValues(kind, request->options));
  }
  return Opened{std::make_shared<CsvSamples>(path, std::move(table), std::move(layout), request),
                std::move(notes)};
}

}  // namespace tflq::data_io
