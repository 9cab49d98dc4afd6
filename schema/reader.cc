#include <algorithm>

#include "graph/query.h"
#include "graph/validate.h"
#include "model_generated.h"
#include "schema/archive.h"
#include "schema/model_file.h"
#include "schema/option_tables.h"
#include "schema/wire.h"

namespace tflq {
namespace {

// A field from a newer format may change what the table means, so it cannot be skipped.
absl::Status RefuseFieldsAfter(const void* table, int last_known, std::string_view name) {
  const auto id = FieldSetFrom(table, static_cast<flatbuffers::voffset_t>(last_known + 2));
  if (!id) return absl::OkStatus();
  return Unsupported("it sets field ", *id, " of ", name,
                     ", which this version of tflq does not know");
}

// Brings the shorthands that some writers use into the one form that graph/model.h describes.
void Tidy(Tensor& tensor) {
  const Shape& signature = tensor.shape_signature;
  if (signature.size() != tensor.shape.size() || signature == tensor.shape) {
    tensor.shape_signature.clear();
  }
  QuantParams& quant = tensor.quant;
  if (quant.zero_point.size() <= 1 && !quant.scale.empty()) {
    const int64_t shared = quant.zero_point.empty() ? 0 : quant.zero_point[0];
    quant.zero_point.assign(quant.scale.size(), shared);
  }
  // Old converters gave a depthwise bias the axis of its weights.
  if (quant.per_channel() && tensor.shape.size() == 1) quant.axis = 0;
}

class Reader {
 public:
  explicit Reader(Bytes file)
      : file_(std::move(file)), root_(*wire::GetModel(file_.data())), copier_(file_.size()) {}

  absl::StatusOr<Model> Read() {
    if (root_.version() != 3) {
      return Unsupported("the file has format version ", root_.version(), "; tflq reads version 3");
    }
    TFLQ_RETURN_IF_ERROR(ReadBuffers());
    codes_ = Tables(root_.operator_codes());
    Model model{.description = copier_.Text(root_.description())};
    for (const wire::SubGraph* graph : Tables(root_.subgraphs())) {
      absl::StatusOr<Subgraph> read = ReadSubgraph(*graph);
      if (copier_.exhausted()) break;
      TFLQ_RETURN_IF_ERROR(Annotate(read.status(), Cat("subgraph ", model.subgraphs.size())));
      model.subgraphs.push_back(*std::move(read));
    }
    ReadSignatures(model);
    ReadExternalBuffers(model);
    TFLQ_RETURN_IF_ERROR(ReadMetadata(model));
    if (copier_.exhausted()) {
      return OverLimit("the file's tables repeat the same lists until they far exceed its size");
    }
    TFLQ_ASSIGN_OR_RETURN(model.archive, FindArchive(file_, payload_end_));
    return model;
  }

 private:
  Bytes Slice(size_t offset, size_t size) {
    payload_end_ = std::max(payload_end_, offset + size);
    return file_.Slice(offset, size);
  }

  Bytes View(const flatbuffers::Vector<uint8_t>* bytes) {
    if (bytes == nullptr || bytes->size() == 0) return {};
    return Slice(bytes->data() - file_.data(), bytes->size());
  }

  // Bytes that are either inside the FlatBuffer or after it.
  absl::StatusOr<Bytes> Payload(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                                uint64_t size) {
    Bytes bytes = View(inside);
    if (!bytes.empty() || offset <= 1) return bytes;
    TFLQ_ENSURE(offset <= file_.size() && size <= file_.size() - offset, "its ", size,
                " bytes at offset ", offset, " lie past the end of the file, which may be cut off");
    return Slice(offset, size);
  }

  absl::Status ReadBuffers() {
    for (const wire::Buffer* buffer : Tables(root_.buffers())) {
      absl::StatusOr<Bytes> bytes = Payload(buffer->data(), buffer->offset(), buffer->size());
      if (!bytes.ok()) return Annotate(bytes.status(), Cat("buffer ", buffers_.size()));
      buffers_.push_back(*std::move(bytes));
    }
    if (buffers_.empty()) buffers_.emplace_back();
    return absl::OkStatus();
  }

  absl::StatusOr<Bytes> Buffer(int64_t index, size_t alignment = 1) {
    TFLQ_ENSURE(index >= 0 && index < buffers_.size(), "it names buffer ", index,
                ", but the file has ", buffers_.size());
    Bytes& bytes = buffers_[index];
    if (!IsAligned(bytes, alignment) && copier_.Take(bytes.size())) {
      bytes = Aligned(bytes, alignment);
    }
    return bytes;
  }

  absl::StatusOr<QuantParams> ReadQuantization(const wire::QuantizationParameters& from) {
    TFLQ_RETURN_IF_ERROR(RefuseFieldsAfter(
        &from, wire::QuantizationParameters::VT_QUANTIZED_DIMENSION, "QuantizationParameters"));
    QuantParams quant{.scale = copier_.List<float>(from.scale()),
                      .zero_point = copier_.List<int64_t>(from.zero_point()),
                      .axis = from.quantized_dimension(),
                      .min = copier_.List<float>(from.min()),
                      .max = copier_.List<float>(from.max())};
    if (const auto* custom = from.details_as_CustomQuantization()) {
      quant.custom = View(custom->custom());
    } else if (const auto* blocks = from.details_as_BlockwiseQuantization()) {
      TFLQ_RETURN_IF_ERROR(RefuseFieldsAfter(blocks, wire::BlockwiseQuantization::VT_BLOCK_SHAPE,
                                             "BlockwiseQuantization"));
      const std::vector<int32_t> shape = copier_.List<int32_t>(blocks->block_shape());
      quant.blocks = {blocks->scales(), blocks->zero_points(),
                      shape.empty() ? blocks->block_size() : shape.back()};
      if (!shape.empty() && NumElements(shape) != shape.back()) {
        return Unsupported("its scales are for blocks of shape ", ShapeText(shape),
                           ", and tflq reads only blocks within a row; start from the float model");
      }
    } else if (const auto* axes = from.details_as_MultiAxisQuantization()) {
      quant.blocks = {axes->scales(), axes->zero_points(), axes->block_size(),
                      copier_.List<int32_t>(axes->quantized_dimensions())};
    } else if (from.details_type() > wire::QuantizationDetails::MAX) {
      return Unsupported("it uses kind ", static_cast<int>(from.details_type()),
                         " of QuantizationDetails, which this version of tflq does not know");
    }
    return quant;
  }

  std::vector<int32_t> ReadIndices(wire::SparseIndexVector type, const void* table) {
    if (table == nullptr) return {};
    switch (type) {
      case wire::SparseIndexVector::Int32Vector:
        return copier_.List<int32_t>(static_cast<const wire::Int32Vector*>(table)->values());
      case wire::SparseIndexVector::Uint16Vector:
        return copier_.List<int32_t>(static_cast<const wire::Uint16Vector*>(table)->values());
      case wire::SparseIndexVector::Uint8Vector:
        return copier_.List<int32_t>(static_cast<const wire::Uint8Vector*>(table)->values());
      default:
        return {};
    }
  }

  absl::StatusOr<Sparsity> ReadSparsity(const wire::SparsityParameters& from) {
    Sparsity sparsity{copier_.List<int32_t>(from.traversal_order()),
                      copier_.List<int32_t>(from.block_map())};
    for (const wire::DimensionMetadata* level : Tables(from.dim_metadata())) {
      const bool compressed = level->format() == wire::DimensionType::SPARSE_CSR;
      TFLQ_ENSURE(compressed || level->format() == wire::DimensionType::DENSE,
                  "a sparse dimension has an unknown format");
      sparsity.dimensions.push_back(
          {compressed, level->dense_size(),
           ReadIndices(level->array_segments_type(), level->array_segments()),
           ReadIndices(level->array_indices_type(), level->array_indices())});
    }
    return sparsity;
  }

  absl::Status ReadTensor(const wire::Tensor& from, Tensor& tensor) {
    tensor = {.name = copier_.Text(from.name()),
              .type = static_cast<DType>(from.type()),
              .shape = copier_.List<int32_t>(from.shape()),
              .shape_signature = copier_.List<int32_t>(from.shape_signature()),
              .has_rank = from.has_rank(),
              .is_variable = from.is_variable(),
              .external_buffer = from.external_buffer()};
    TFLQ_RETURN_IF_ERROR(RefuseFieldsAfter(&from, wire::Tensor::VT_EXTERNAL_BUFFER, "Tensor"));
    // To the runtime, buffer 0 means no data, whatever it holds.
    if (from.buffer() != 0) {
      const size_t alignment = std::clamp(TypeBits(tensor.type) / 8, 1, 8);
      TFLQ_ASSIGN_OR_RETURN(tensor.data, Buffer(from.buffer(), alignment));
    }
    if (from.quantization() != nullptr) {
      TFLQ_ASSIGN_OR_RETURN(tensor.quant, ReadQuantization(*from.quantization()));
    }
    if (from.sparsity() != nullptr) {
      TFLQ_ASSIGN_OR_RETURN(tensor.sparsity, ReadSparsity(*from.sparsity()));
    }
    for (const wire::VariantSubType* element : Tables(from.variant_tensors())) {
      tensor.variant_elements.push_back({copier_.List<int32_t>(element->shape()),
                                         static_cast<DType>(element->type()), element->has_rank()});
    }
    Tidy(tensor);
    return absl::OkStatus();
  }

  absl::Status ReadNode(const wire::Operator& from, const wire::OperatorCode& code, Node& node) {
    node = {.code = static_cast<OpCode>(std::max<int32_t>(static_cast<int32_t>(code.builtin_code()),
                                                          code.deprecated_builtin_code())),
            .custom_name = copier_.Text(code.custom_code()),
            .version = code.version(),
            .inputs = copier_.List<int32_t>(from.inputs()),
            .outputs = copier_.List<int32_t>(from.outputs()),
            .intermediates = copier_.List<int32_t>(from.intermediates()),
            .mutating_variable_inputs = copier_.List<bool>(from.mutating_variable_inputs()),
            .debug_metadata_index = from.debug_metadata_index()};
    TFLQ_RETURN_IF_ERROR(
        RefuseFieldsAfter(&from, wire::Operator::VT_DEBUG_METADATA_INDEX, "Operator"));
    const OptionTag first{false, static_cast<uint8_t>(from.builtin_options_type())};
    const OptionTag second{true, static_cast<uint8_t>(from.builtin_options_2_type())};
    TFLQ_ENSURE(first.value == 0 || second.value == 0, "it has two option tables");
    TFLQ_ASSIGN_OR_RETURN(
        node.options, first.value != 0 ? ReadOptions(first, from.builtin_options(), copier_)
                                       : ReadOptions(second, from.builtin_options_2(), copier_));
    TFLQ_ASSIGN_OR_RETURN(node.custom_options,
                          Payload(from.custom_options(), from.large_custom_options_offset(),
                                  from.large_custom_options_size()));
    return absl::OkStatus();
  }

  absl::StatusOr<Subgraph> ReadSubgraph(const wire::SubGraph& from) {
    Subgraph graph{.name = copier_.Text(from.name()),
                   .inputs = copier_.List<int32_t>(from.inputs()),
                   .outputs = copier_.List<int32_t>(from.outputs()),
                   .debug_metadata_index = from.debug_metadata_index()};
    for (const wire::Tensor* stored : Tables(from.tensors())) {
      Tensor& tensor = graph.tensors.emplace_back();
      const absl::Status status = ReadTensor(*stored, tensor);
      if (!status.ok()) return Annotate(status, Cat("tensor '", tensor.name, "'"));
    }
    for (const wire::Operator* stored : Tables(from.operators())) {
      TFLQ_ENSURE(stored->opcode_index() < codes_.size(), "operator ", graph.nodes.size(),
                  " names operator code ", stored->opcode_index(), ", but the file has ",
                  codes_.size());
      Node& node = graph.nodes.emplace_back();
      const absl::Status status = ReadNode(*stored, *codes_[stored->opcode_index()], node);
      if (!status.ok()) return Annotate(status, Describe(graph, node));
    }
    return graph;
  }

  std::vector<NamedTensor> ReadEnds(const std::vector<const wire::TensorMap*>& ends) {
    std::vector<NamedTensor> named;
    named.reserve(ends.size());
    for (const wire::TensorMap* end : ends) {
      named.push_back({copier_.Text(end->name()), static_cast<int32_t>(end->tensor_index())});
    }
    return named;
  }

  void ReadSignatures(Model& model) {
    for (const wire::SignatureDef* from : Tables(root_.signature_defs())) {
      model.signatures.push_back(
          {copier_.Text(from->signature_key()), static_cast<int32_t>(from->subgraph_index()),
           ReadEnds(Tables(from->inputs())), ReadEnds(Tables(from->outputs()))});
    }
  }

  void ReadExternalBuffers(Model& model) {
    for (const wire::ExternalBufferGroup* group : Tables(root_.external_buffer_groups())) {
      model.external_groups.push_back(copier_.Text(group->name()));
    }
    for (const wire::ExternalBuffer* from : Tables(root_.external_buffers())) {
      model.external_buffers.push_back({from->id(), from->group(), from->offset(), from->length(),
                                        copier_.Text(from->packing())});
    }
  }

  absl::Status ReadMetadata(Model& model) {
    for (const wire::Metadata* entry : Tables(root_.metadata())) {
      std::string name = copier_.Text(entry->name());
      absl::StatusOr<Bytes> data = Buffer(entry->buffer());
      if (!data.ok()) return Annotate(data.status(), Cat("metadata '", name, "'"));
      // That entry describes the file's layout, which is the writer's to choose.
      if (name != kBufferLocation) model.metadata.push_back({std::move(name), *std::move(data)});
    }
    for (const int32_t index : copier_.List<int32_t>(root_.metadata_buffer())) {
      absl::StatusOr<Bytes> data = Buffer(index);
      if (!data.ok()) return Annotate(data.status(), "unnamed metadata");
      model.unnamed_metadata.push_back(*std::move(data));
    }
    return absl::OkStatus();
  }

  Bytes file_;
  const wire::Model& root_;
  Copier copier_;
  std::vector<Bytes> buffers_;
  std::vector<const wire::OperatorCode*> codes_;
  // An appended archive starts after this.
  size_t payload_end_ = 0;
};

}  // namespace

absl::StatusOr<Model> ReadModel(const Bytes& file, const Limits& limits,
                                std::vector<SignatureRepair>* repairs) {
  TFLQ_ENSURE(!file.empty(), "not a .tflite model: the file is empty");
  TFLQ_ENSURE(file.size() >= 8 && wire::ModelBufferHasIdentifier(file.data()),
              "not a .tflite model: it lacks the TFL3 identifier");
  Bytes aligned = Aligned(file, 8);
  flatbuffers::Verifier verifier = VerifierFor(aligned);
  TFLQ_ENSURE(wire::VerifyModelBuffer(verifier),
              "the model is cut off or damaged: its FlatBuffer does not verify");
  TFLQ_ASSIGN_OR_RETURN(Model model, Reader(std::move(aligned)).Read());
  std::vector<SignatureRepair> made = RepairSignatures(model);
  if (repairs != nullptr) *repairs = std::move(made);
  TFLQ_RETURN_IF_ERROR(Validate(model, limits));
  return model;
}

}  // namespace tflq
