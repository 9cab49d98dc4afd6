#include "schema/option_tables.h"

#include <flatbuffers/reflection_generated.h>

#include <utility>

namespace tflq {
namespace {

using reflection::BaseType;

alignas(16) constexpr uint8_t kReflection[] = {
#include "model_reflection.inc"
};

struct OptionTable {
  OptionTag tag;
  std::string name;
  // By id.
  std::vector<const reflection::Field*> fields;
};

std::vector<OptionTable> DescribeTables() {
  const reflection::Schema& schema = *reflection::GetSchema(kReflection);
  std::vector<OptionTable> tables;
  for (const bool second : {false, true}) {
    const char* name = second ? "tflq.wire.BuiltinOptions2" : "tflq.wire.BuiltinOptions";
    for (const reflection::EnumVal* member : *schema.enums()->LookupByKey(name)->values()) {
      if (member->value() == 0) continue;
      const auto& fields = *schema.objects()->Get(member->union_type()->index())->fields();
      OptionTable table{{second, static_cast<uint8_t>(member->value())}, member->name()->str()};
      table.fields.resize(fields.size());
      for (const reflection::Field* field : fields) table.fields[field->id()] = field;
      tables.push_back(std::move(table));
    }
  }
  return tables;
}

template <typename Predicate>
const OptionTable* FindTable(const Predicate& matches) {
  static const std::vector<OptionTable> tables = DescribeTables();
  const auto found = std::find_if(tables.begin(), tables.end(), matches);
  return found == tables.end() ? nullptr : &*found;
}

// Calls visit with a value of the C++ type that stores `type`.
template <typename Visit>
auto WithStoredType(BaseType type, const Visit& visit) {
  switch (type) {
    case reflection::Bool:
    case reflection::UByte:
      return visit(uint8_t{});
    case reflection::Byte:
      return visit(int8_t{});
    case reflection::Int:
      return visit(int32_t{});
    case reflection::UInt:
      return visit(uint32_t{});
    case reflection::Float:
      return visit(float{});
    default:
      return visit(int64_t{});
  }
}

template <typename T>
T DefaultOf(const reflection::Field& field) {
  if constexpr (std::is_same_v<T, float>) return static_cast<float>(field.default_real());
  return static_cast<T>(field.default_integer());
}

bool IsScalar(const reflection::Field& field) {
  const BaseType type = field.type()->base_type();
  return type != reflection::String && type != reflection::Vector;
}

Attributes::Value ReadField(const flatbuffers::Table& table, const reflection::Field& field,
                            Copier& copier) {
  if (field.type()->base_type() == reflection::String) {
    return copier.Text(table.GetPointer<const flatbuffers::String*>(field.offset()));
  }
  if (IsScalar(field)) {
    return WithStoredType(field.type()->base_type(), [&]<typename T>(T) -> Attributes::Value {
      using Wide = std::conditional_t<std::is_same_v<T, float>, double, int64_t>;
      return static_cast<Wide>(table.GetField<T>(field.offset(), DefaultOf<T>(field)));
    });
  }
  return WithStoredType(field.type()->element(), [&]<typename T>(T) -> Attributes::Value {
    using Wide = std::conditional_t<std::is_same_v<T, float>, float, int64_t>;
    return copier.List<Wide>(table.GetPointer<const flatbuffers::Vector<T>*>(field.offset()));
  });
}

bool Fits(const reflection::Field& field, const Attributes::Value& value) {
  const BaseType type = field.type()->base_type();
  if (type == reflection::String) return std::holds_alternative<std::string>(value);
  if (type == reflection::Vector) {
    return field.type()->element() == reflection::Float
               ? std::holds_alternative<std::vector<float>>(value)
               : std::holds_alternative<std::vector<int64_t>>(value);
  }
  const auto* whole = std::get_if<int64_t>(&value);
  return WithStoredType(type, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      return whole != nullptr || std::holds_alternative<double>(value);
    } else {
      return whole != nullptr && std::in_range<T>(*whole);
    }
  });
}

flatbuffers::Offset<void> WriteList(const reflection::Field& field, const Attributes& options,
                                    flatbuffers::FlatBufferBuilder& builder) {
  const std::string_view name = field.name()->c_str();
  if (field.type()->base_type() == reflection::String) {
    return builder.CreateString(options.Text(name)).Union();
  }
  return WithStoredType(field.type()->element(), [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      return builder.CreateVector(options.Floats(name)).Union();
    } else {
      const std::vector<int64_t> wide = options.Ints(name);
      return builder.CreateVector(std::vector<T>(wide.begin(), wide.end())).Union();
    }
  });
}

void WriteScalar(const reflection::Field& field, const Attributes& options,
                 flatbuffers::FlatBufferBuilder& builder) {
  const std::string_view name = field.name()->c_str();
  WithStoredType(field.type()->base_type(), [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      builder.AddElement(field.offset(), options.Float(name), DefaultOf<T>(field));
    } else {
      builder.AddElement(field.offset(), static_cast<T>(options.Int(name)), DefaultOf<T>(field));
    }
  });
}

}  // namespace

absl::StatusOr<Attributes> ReadOptions(OptionTag tag, const void* table, Copier& copier) {
  if (tag.value == 0) return Attributes();
  const OptionTable* known = FindTable([&](const OptionTable& candidate) {
    return candidate.tag.second_union == tag.second_union && candidate.tag.value == tag.value;
  });
  if (known == nullptr) {
    return Unsupported("its options are table ", tag.value, " of ",
                       tag.second_union ? "BuiltinOptions2" : "BuiltinOptions",
                       ", which this version of tflq does not know");
  }
  if (table == nullptr) return Attributes();
  if (const auto id = FieldSetFrom(table, FieldOffset(static_cast<int>(known->fields.size())))) {
    return Unsupported("it sets field ", *id, " of ", known->name,
                       ", which this version of tflq does not know");
  }
  const auto& fields = *static_cast<const flatbuffers::Table*>(table);
  Attributes options(known->name);
  for (const reflection::Field* field : known->fields) {
    if (IsScalar(*field) || fields.CheckField(field->offset())) {
      options.Set(field->name()->c_str(), ReadField(fields, *field, copier));
    }
  }
  return options;
}

absl::StatusOr<WrittenOptions> WriteOptionTable(const Attributes& options,
                                                flatbuffers::FlatBufferBuilder& builder) {
  if (options.table().empty() && options.fields().empty()) return WrittenOptions();
  const OptionTable* known =
      FindTable([&](const OptionTable& candidate) { return candidate.name == options.table(); });
  TFLQ_ENSURE(known != nullptr, "the file format has no option table '", options.table(), "'");
  for (const Attributes::Field& given : options.fields()) {
    const auto field = std::find_if(known->fields.begin(), known->fields.end(),
                                    [&](auto* f) { return given.first == f->name()->c_str(); });
    TFLQ_ENSURE(field != known->fields.end(), known->name, " has no field '", given.first, "'");
    TFLQ_ENSURE(Fits(**field, given.second), known->name, ".", given.first,
                " cannot hold the value it was given");
  }

  // A builder cannot start a list while a table is open.
  std::vector<flatbuffers::Offset<void>> lists(known->fields.size());
  for (const reflection::Field* field : known->fields) {
    if (!IsScalar(*field) && options.Has(field->name()->c_str())) {
      lists[field->id()] = WriteList(*field, options, builder);
    }
  }
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (const reflection::Field* field : known->fields) {
    if (!IsScalar(*field)) {
      builder.AddOffset(field->offset(), lists[field->id()]);
    } else if (options.Has(field->name()->c_str())) {
      WriteScalar(*field, options, builder);
    }
  }
  return WrittenOptions{known->tag, builder.EndTable(start)};
}

}  // namespace tflq
