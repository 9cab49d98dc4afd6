#include <algorithm>

#include "runtime/ops/control/control.h"

// A table maps int64 to strings or strings to int64. A Program holds each string as a number, so
// the kernels see only int64. A table's state is its entries, sorted by their keys.

namespace tflq {
namespace {

struct TableEntry {
  int64_t key;
  int64_t value;
};

absl::StatusOr<Array*> TableOf(const RunContext& run) {
  Array* table = run.input(0).size() == 1 ? run.host().State(*run.input(0).As<int32_t>()) : nullptr;
  TFLQ_ENSURE(table != nullptr, "its handle names no table");
  return table;
}

absl::Status CheckTableOperands(const PrepareContext& context) {
  TFLQ_ENSURE(context.input(0).type == DType::kResource, "its first input must be a resource");
  for (int i = 1; i < context.num_inputs() + context.num_outputs(); ++i) {
    const TensorView& operand =
        i < context.num_inputs() ? context.input(i) : context.output(i - context.num_inputs());
    TFLQ_ENSURE(operand.type == DType::kInt64, "'", operand.tensor->name,
                "' must hold int64 or strings");
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareTable(PrepareContext& context) {
  TFLQ_ENSURE(context.output().type == DType::kResource, "its output must be a resource");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {1}));
  return [name = Cat("table:", context.options().Int("table_id"))](const RunContext& run) {
    *run.output().As<int32_t>() = run.host().StateHandle(name);
    return absl::OkStatus();
  };
}

// As in LiteRT, only the first import counts, and of equal keys the first.
absl::StatusOr<Kernel> PrepareTableImport(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckTableOperands(context));
  TFLQ_ENSURE(context.input(1).size() == context.input(2).size(), "it needs a value for each key");
  return [](const RunContext& run) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(Array * table, TableOf(run));
    if (!table->bytes.empty()) return absl::OkStatus();
    std::vector<TableEntry> entries;
    for (const int64_t key : run.input(1).Span<int64_t>())
      entries.push_back({key, run.input(2).As<int64_t>()[entries.size()]});
    std::ranges::stable_sort(entries, {}, &TableEntry::key);
    entries.erase(std::unique(entries.begin(), entries.end(),
                              [](TableEntry a, TableEntry b) { return a.key == b.key; }),
                  entries.end());
    table->Reset(DType::kInt64, {static_cast<int32_t>(entries.size()), 2});
    std::ranges::copy(entries, table->As<TableEntry>().begin());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareTableFind(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckTableOperands(context));
  TFLQ_ENSURE(context.input(2).size() > 0, "it needs a value for missing keys");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, context.input(1).shape));
  return [](const RunContext& run) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(Array * table, TableOf(run));
    const std::span<const TableEntry> entries = table->As<TableEntry>();
    TFLQ_ENSURE(!entries.empty(), "nothing was imported into its table");
    std::ranges::transform(run.input(1).Span<int64_t>(), run.output().As<int64_t>(), [&](auto key) {
      const auto found = std::ranges::lower_bound(entries, key, {}, &TableEntry::key);
      return found != entries.end() && found->key == key ? found->value
                                                         : *run.input(2).As<int64_t>();
    });
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareTableSize(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckTableOperands(context));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {1}));
  return [](const RunContext& run) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(Array * table, TableOf(run));
    *run.output().As<int64_t>() = std::ssize(table->As<TableEntry>());
    return absl::OkStatus();
  };
}

}  // namespace

void AddHashTableOps(OpList& ops) {
  const auto add = [&](OpCode code, auto prepare, int inputs, int outputs) {
    ops.push_back({.code = code,
                   .min_inputs = inputs,
                   .max_inputs = inputs,
                   .min_outputs = outputs,
                   .max_outputs = outputs,
                   .prepare = prepare,
                   .stateful = true,
                   .data_inputs = 0});
  };
  add(OpCode::kHashtable, PrepareTable, 0, 1);
  add(OpCode::kHashtableImport, PrepareTableImport, 3, 0);
  add(OpCode::kHashtableFind, PrepareTableFind, 3, 1);
  add(OpCode::kHashtableSize, PrepareTableSize, 1, 1);
}

}  // namespace tflq
