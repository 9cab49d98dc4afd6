#include <algorithm>
#include <map>
#include <set>

#include "graph/query.h"
#include "model_generated.h"
#include "schema/archive.h"
#include "schema/model_file.h"
#include "schema/option_tables.h"
#include "schema/payloads.h"
#include "schema/wire.h"

// The builder holds only the tables. Their references to payloads are filled in afterwards and
// point past its end, so that no large constant is copied.

namespace tflq {
namespace {

using flatbuffers::Offset;
template <typename T>
using ListOffset = Offset<flatbuffers::Vector<T>>;

constexpr std::string_view kOutside = "outside flatbuffers";
constexpr uint64_t kLargestFlatBuffer = (uint64_t{1} << 31) - 2;
// Smaller custom options stay inside the FlatBuffer in every layout.
constexpr size_t kLargeOptions = 1 << 16;

class Writer {
 public:
  // With `outside`, constants are addressed from the start of the file, as models over 2 GB need.
  Writer(const Model& model, bool outside) : model_(model), outside_(outside) {}

  absl::StatusOr<std::vector<Bytes>> Write() {
    std::vector<Offset<wire::SubGraph>> graphs;
    for (const Subgraph& graph : model_.subgraphs) {
      TFLQ_ASSIGN_OR_RETURN(graphs.emplace_back(), WriteSubgraph(graph));
    }
    WriteRoot(builder_.CreateVector(graphs));
    return LayOut();
  }

  // Where the last payload ends that the FlatBuffer itself addresses.
  uint64_t flatbuffer_size() const { return flatbuffer_size_; }

 private:
  // A field that waits for a payload's position.
  struct Reference {
    // From the end of the builder's bytes.
    uint32_t field = 0;
    Bytes payload;
    bool outside = false;
  };

  struct Code {
    OpCode code = OpCode::kAdd;
    std::string custom_name;
    int32_t version = 1;
  };

  // Arguments are evaluated in no fixed order, so each call that writes is a statement of its own.
  template <typename T>
  ListOffset<T> List(const std::vector<T>& values) {
    return values.empty() ? ListOffset<T>() : builder_.CreateVector(values);
  }

  Offset<flatbuffers::String> Text(const std::string& text) {
    return text.empty() ? Offset<flatbuffers::String>() : builder_.CreateString(text);
  }

  ListOffset<uint8_t> ByteList(const Bytes& bytes) {
    if (bytes.empty()) return {};
    builder_.ForceVectorAlignment(bytes.size(), 1, PayloadArea::kAlignment);
    return builder_.CreateVector(bytes.data(), bytes.size());
  }

  // Per-channel zero points are long runs of zeros, which would take more room than the scales.
  ListOffset<int64_t> ZeroPoints(const std::vector<int64_t>& values) {
    if (values.size() <= 1) return List(values);
    const auto [place, added] = zero_points_.try_emplace(values);
    if (added) place->second = List(values);
    return place->second;
  }

  std::pair<wire::QuantizationDetails, Offset<void>> WriteDetails(const QuantParams& quant) {
    if (quant.custom) {
      return {wire::QuantizationDetails::CustomQuantization,
              wire::CreateCustomQuantization(builder_, ByteList(*quant.custom)).Union()};
    }
    if (!quant.blocks) return {};
    const auto& [scales, zero_points, size, axes] = *quant.blocks;
    if (!axes) {
      return {wire::QuantizationDetails::BlockwiseQuantization,
              wire::CreateBlockwiseQuantization(builder_, scales, zero_points, size).Union()};
    }
    return {wire::QuantizationDetails::MultiAxisQuantization,
            wire::CreateMultiAxisQuantization(builder_, scales, zero_points, size, List(*axes))
                .Union()};
  }

  Offset<wire::QuantizationParameters> WriteQuantization(const QuantParams& quant) {
    if (!quant.quantized() && !quant.custom && quant.zero_point.empty() && quant.min.empty() &&
        quant.max.empty()) {
      return {};
    }
    const auto [kind, details] = WriteDetails(quant);
    const auto min = List(quant.min);
    const auto max = List(quant.max);
    const auto scale = List(quant.scale);
    const auto zero_point = ZeroPoints(quant.zero_point);
    return wire::CreateQuantizationParameters(builder_, min, max, scale, zero_point, kind, details,
                                              quant.axis);
  }

  std::pair<wire::SparseIndexVector, Offset<void>> WriteIndices(const std::vector<int32_t>& list) {
    const auto fits = [&](int32_t most) {
      return std::all_of(list.begin(), list.end(), [&](int32_t i) { return i >= 0 && i <= most; });
    };
    if (fits(UINT8_MAX)) {
      const std::vector<uint8_t> narrow(list.begin(), list.end());
      return {wire::SparseIndexVector::Uint8Vector,
              wire::CreateUint8VectorDirect(builder_, &narrow).Union()};
    }
    if (fits(UINT16_MAX)) {
      const std::vector<uint16_t> narrow(list.begin(), list.end());
      return {wire::SparseIndexVector::Uint16Vector,
              wire::CreateUint16VectorDirect(builder_, &narrow).Union()};
    }
    return {wire::SparseIndexVector::Int32Vector,
            wire::CreateInt32VectorDirect(builder_, &list).Union()};
  }

  Offset<wire::SparsityParameters> WriteSparsity(const std::optional<Sparsity>& sparsity) {
    if (!sparsity) return {};
    std::vector<Offset<wire::DimensionMetadata>> levels;
    for (const SparseDimension& level : sparsity->dimensions) {
      if (!level.compressed) {
        levels.push_back(
            wire::CreateDimensionMetadata(builder_, wire::DimensionType::DENSE, level.dense_size));
        continue;
      }
      const auto [segments_type, segments] = WriteIndices(level.segments);
      const auto [indices_type, indices] = WriteIndices(level.indices);
      levels.push_back(wire::CreateDimensionMetadata(builder_, wire::DimensionType::SPARSE_CSR,
                                                     level.dense_size, segments_type, segments,
                                                     indices_type, indices));
    }
    const auto order = List(sparsity->traversal_order);
    const auto block_map = List(sparsity->block_map);
    return wire::CreateSparsityParameters(builder_, order, block_map, List(levels));
  }

  Offset<wire::Tensor> WriteTensor(const Tensor& tensor) {
    std::vector<Offset<wire::VariantSubType>> elements;
    elements.reserve(tensor.variant_elements.size());
    for (const VariantElement& element : tensor.variant_elements) {
      elements.push_back(wire::CreateVariantSubType(builder_, builder_.CreateVector(element.shape),
                                                    static_cast<wire::TensorType>(element.type),
                                                    element.has_rank));
    }
    const auto variant = List(elements);
    // Some readers expect a shape and a name even where they are empty.
    const auto shape = builder_.CreateVector(tensor.shape);
    const auto name = builder_.CreateString(tensor.name);
    const auto signature = List(tensor.shape_signature);
    const auto quantization = WriteQuantization(tensor.quant);
    const auto sparsity = WriteSparsity(tensor.sparsity);
    return wire::CreateTensor(builder_, shape, static_cast<wire::TensorType>(tensor.type),
                              payloads_.Add(tensor.data), name, quantization, tensor.is_variable,
                              sparsity, signature, tensor.has_rank, variant,
                              tensor.external_buffer);
  }

  uint32_t CodeIndex(const Node& node) {
    // With one entry for each version, a few new forms do not push the others past a delegate's
    // limit.
    const auto [place, added] = code_indices_.try_emplace(
        {node.code, node.custom_name, node.version}, static_cast<uint32_t>(codes_.size()));
    if (added) codes_.push_back({node.code, node.custom_name, node.version});
    return place->second;
  }

  // Adds a field to the open table, to be filled in by LayOut.
  template <typename T>
  void AddReference(flatbuffers::voffset_t field, const Bytes& payload) {
    builder_.AddElement<T>(field, 1, 0);
    references_.push_back(
        {static_cast<uint32_t>(builder_.GetSize()), payload, std::is_same_v<T, uint64_t>});
  }

  absl::StatusOr<Offset<wire::Operator>> WriteNode(const Node& node) {
    TFLQ_ASSIGN_OR_RETURN(const WrittenOptions options, WriteOptionTable(node.options, builder_));
    const auto inputs = builder_.CreateVector(node.inputs);
    const auto outputs = builder_.CreateVector(node.outputs);
    const auto intermediates = List(node.intermediates);
    const auto mutating = List(std::vector<uint8_t>(node.mutating_variable_inputs.begin(),
                                                    node.mutating_variable_inputs.end()));
    wire::OperatorBuilder table(builder_);
    if (outside_ && node.custom_options.size() >= kLargeOptions) {
      AddReference<uint64_t>(wire::Operator::VT_LARGE_CUSTOM_OPTIONS_OFFSET, node.custom_options);
      table.add_large_custom_options_size(node.custom_options.size());
    } else if (!node.custom_options.empty()) {
      AddReference<uint32_t>(wire::Operator::VT_CUSTOM_OPTIONS, node.custom_options);
    }
    table.add_opcode_index(CodeIndex(node));
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_intermediates(intermediates);
    table.add_mutating_variable_inputs(mutating);
    table.add_debug_metadata_index(node.debug_metadata_index);
    if (options.tag.second_union) {
      table.add_builtin_options_2(options.table);
      table.add_builtin_options_2_type(static_cast<wire::BuiltinOptions2>(options.tag.value));
    } else {
      table.add_builtin_options(options.table);
      table.add_builtin_options_type(static_cast<wire::BuiltinOptions>(options.tag.value));
    }
    return table.Finish();
  }

  absl::StatusOr<Offset<wire::SubGraph>> WriteSubgraph(const Subgraph& graph) {
    std::vector<Offset<wire::Tensor>> tensors;
    tensors.reserve(graph.tensors.size());
    for (const Tensor& tensor : graph.tensors) tensors.push_back(WriteTensor(tensor));
    std::vector<Offset<wire::Operator>> nodes;
    for (const Node& node : graph.nodes) {
      const auto written = WriteNode(node);
      if (!written.ok()) return Annotate(written.status(), Describe(graph, node));
      nodes.push_back(*written);
    }
    return wire::CreateSubGraphDirect(builder_, &tensors, &graph.inputs, &graph.outputs, &nodes,
                                      graph.name.empty() ? nullptr : graph.name.c_str(),
                                      graph.debug_metadata_index);
  }

  ListOffset<Offset<wire::OperatorCode>> WriteCodes() {
    std::vector<Offset<wire::OperatorCode>> tables;
    for (const Code& code : codes_) {
      const auto number = static_cast<int32_t>(code.code);
      tables.push_back(wire::CreateOperatorCode(
          builder_, static_cast<int8_t>(std::clamp(number, -128, 127)), Text(code.custom_name),
          code.version, static_cast<wire::BuiltinOperator>(number)));
    }
    return builder_.CreateVector(tables);
  }

  ListOffset<Offset<wire::TensorMap>> WriteEnds(const std::vector<NamedTensor>& ends) {
    std::vector<Offset<wire::TensorMap>> tables;
    tables.reserve(ends.size());
    for (const NamedTensor& end : ends) {
      tables.push_back(
          wire::CreateTensorMap(builder_, builder_.CreateString(end.name), end.tensor));
    }
    return builder_.CreateVector(tables);
  }

  ListOffset<Offset<wire::SignatureDef>> WriteSignatures() {
    std::vector<Offset<wire::SignatureDef>> tables;
    for (const Signature& signature : model_.signatures) {
      const auto inputs = WriteEnds(signature.inputs);
      const auto outputs = WriteEnds(signature.outputs);
      const auto key = builder_.CreateString(signature.key);
      tables.push_back(
          wire::CreateSignatureDef(builder_, inputs, outputs, key, {}, signature.subgraph));
    }
    return List(tables);
  }

  // Readers look for metadata inside the FlatBuffer only.
  uint32_t MetadataBuffer(const Bytes& data) {
    return *metadata_buffers_.insert(payloads_.Add(data)).first;
  }

  ListOffset<Offset<wire::Metadata>> WriteMetadata() {
    std::vector<Offset<wire::Metadata>> tables;
    const auto add = [&](const std::string& name, const Bytes& data) {
      tables.push_back(
          wire::CreateMetadata(builder_, builder_.CreateString(name), MetadataBuffer(data)));
    };
    for (const Metadata& entry : model_.metadata) {
      if (entry.name != kBufferLocation) add(entry.name, entry.data);
    }
    if (outside_) {
      add(std::string(kBufferLocation),
          Bytes(nullptr, {reinterpret_cast<const uint8_t*>(kOutside.data()), kOutside.size()}));
    }
    return List(tables);
  }

  ListOffset<Offset<wire::Buffer>> WriteBuffers() {
    std::vector<Offset<wire::Buffer>> tables;
    for (const Bytes& payload : payloads_.all()) {
      wire::BufferBuilder table(builder_);
      if (payload.empty()) {
        // Buffer 0 has no fields.
      } else if (outside_ && !metadata_buffers_.contains(static_cast<uint32_t>(tables.size()))) {
        AddReference<uint64_t>(wire::Buffer::VT_OFFSET, payload);
        table.add_size(payload.size());
      } else {
        AddReference<uint32_t>(wire::Buffer::VT_DATA, payload);
      }
      tables.push_back(table.Finish());
    }
    return builder_.CreateVector(tables);
  }

  void WriteRoot(ListOffset<Offset<wire::SubGraph>> graphs) {
    std::vector<int32_t> unnamed;
    for (const Bytes& data : model_.unnamed_metadata) {
      unnamed.push_back(static_cast<int32_t>(MetadataBuffer(data)));
    }
    std::vector<Offset<wire::ExternalBufferGroup>> groups;
    for (const std::string& name : model_.external_groups) {
      groups.push_back(wire::CreateExternalBufferGroup(builder_, Text(name)));
    }
    std::vector<Offset<wire::ExternalBuffer>> externals;
    for (const ExternalBuffer& from : model_.external_buffers) {
      externals.push_back(wire::CreateExternalBuffer(builder_, from.id, from.group, from.offset,
                                                     from.length, Text(from.packing)));
    }
    const auto unnamed_list = List(unnamed);
    const auto group_list = List(groups);
    const auto external_list = List(externals);
    const auto codes = WriteCodes();
    const auto description = Text(model_.description);
    const auto signatures = WriteSignatures();
    const auto metadata = WriteMetadata();
    const auto buffers = WriteBuffers();
    wire::FinishModelBuffer(
        builder_, wire::CreateModel(builder_, 3, codes, graphs, description, buffers, unnamed_list,
                                    metadata, signatures, group_list, external_list));
  }

  absl::StatusOr<std::vector<Bytes>> LayOut() {
    std::vector<uint8_t> tables(builder_.GetBufferPointer(),
                                builder_.GetBufferPointer() + builder_.GetSize());
    std::stable_partition(references_.begin(), references_.end(),
                          [](const Reference& reference) { return !reference.outside; });
    PayloadArea area(tables.size());
    flatbuffer_size_ = area.end();
    for (const Reference& reference : references_) {
      const uint64_t position = area.Append(reference.payload);
      const size_t field = tables.size() - reference.field;
      if (reference.outside) {
        std::memcpy(&tables[field], &position, sizeof(position));
        continue;
      }
      const auto distance = static_cast<uint32_t>(position - sizeof(uint32_t) - field);
      std::memcpy(&tables[field], &distance, sizeof(distance));
      flatbuffer_size_ = area.end();
    }
    std::vector<Bytes> pieces = area.Finish();
    pieces.insert(pieces.begin(), Bytes::Of(std::move(tables)));
    if (!model_.archive.data.empty()) {
      TFLQ_ASSIGN_OR_RETURN(pieces.emplace_back(), MoveArchive(model_.archive, area.end()));
    }
    return pieces;
  }

  const Model& model_;
  bool outside_;
  flatbuffers::FlatBufferBuilder builder_;
  PayloadSet payloads_;
  std::set<uint32_t> metadata_buffers_;
  std::vector<Reference> references_;
  std::vector<Code> codes_;
  std::map<std::tuple<OpCode, std::string, int32_t>, uint32_t> code_indices_;
  std::map<std::vector<int64_t>, ListOffset<int64_t>> zero_points_;
  uint64_t flatbuffer_size_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Bytes>> WriteModel(const Model& model, const WriteOptions& options) {
  for (const bool outside : {false, true}) {
    Writer writer(model, outside);
    absl::StatusOr<std::vector<Bytes>> pieces = writer.Write();
    const uint64_t limit = outside
                               ? kLargestFlatBuffer
                               : std::clamp<int64_t>(options.inline_limit, 0, kLargestFlatBuffer);
    if (!pieces.ok() || writer.flatbuffer_size() <= limit) return pieces;
  }
  return OverLimit("the model's tables and metadata alone pass the 2 GB that the format allows");
}

Bytes Join(const std::vector<Bytes>& pieces) {
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  std::vector<uint8_t> joined;
  joined.reserve(size);
  for (const Bytes& piece : pieces) {
    joined.insert(joined.end(), piece.span().begin(), piece.span().end());
  }
  return Bytes::Of(std::move(joined));
}

}  // namespace tflq
