#include "schema/litertlm.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "litertlm_generated.h"
#include "schema/wire.h"

namespace tflq {
namespace {

constexpr std::string_view kContainerMagic = "LITERTLM";
constexpr size_t kMajorVersionAt = 8, kHeaderEndAt = 24, kHeaderAt = 32;
// Real headers take a few kilobytes, for a dozen sections.
constexpr size_t kLargestHeader = 16 << 20, kMostSections = 1024;

using Items = flatbuffers::Vector<flatbuffers::Offset<container_wire::Item>>;

std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <typename T>
T NumberAt(const Bytes& file, size_t at) {
  T number;
  std::memcpy(&number, file.data() + at, sizeof(T));
  return number;
}

// A verified copy of the file's start, up to the end of the header.
absl::StatusOr<std::vector<uint8_t>> CopyHeader(const Bytes& file) {
  TFLQ_ENSURE(IsLiteRtLm(file.span()) && file.size() >= kHeaderAt,
              "it is no .litertlm, or is cut short within its first ", kHeaderAt, " bytes");
  if (const auto major = NumberAt<uint32_t>(file, kMajorVersionAt); major != 1) {
    return Unsupported("it is a .litertlm of version ", major,
                       ", and tflq reads version 1; take its models out with LiteRT-LM's tools");
  }
  const auto end = NumberAt<uint64_t>(file, kHeaderEndAt);
  TFLQ_ENSURE(end > kHeaderAt && end <= std::min(file.size(), kLargestHeader),
              "the container is damaged or cut short: its header ends at byte ", end, " of ",
              file.size(), "; download or export it again");
  std::vector<uint8_t> header(file.data(), file.data() + end);
  flatbuffers::Verifier verifier = VerifierFor({nullptr, std::span(header).subspan(kHeaderAt)});
  TFLQ_ENSURE(container_wire::VerifyHeaderBuffer(verifier),
              "the container's header is damaged; download or export it again");
  return header;
}

const container_wire::Header& RootOf(const std::vector<uint8_t>& header) {
  return *container_wire::GetHeader(&header[kHeaderAt]);
}

std::vector<const container_wire::Section*> SectionTables(const std::vector<uint8_t>& header) {
  const container_wire::Sections* sections = RootOf(header).sections();
  return Tables(sections != nullptr ? sections->list() : nullptr);
}

// It points into the header. Empty if there is no such item.
std::string_view TextItem(const Items* items, std::string_view key) {
  const auto view = [](const flatbuffers::String* text) {
    return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
  };
  for (const container_wire::Item* item : Tables(items)) {
    if (view(item->key()) == key && item->value_as_Text() != nullptr)
      return view(item->value_as_Text()->value());
  }
  return {};
}

std::string RoleOf(const container_wire::Section& table) {
  constexpr size_t kLongestRole = 256;
  constexpr std::string_view kPrefix = "tf_lite_";
  const std::string role = absl::AsciiStrToLower(
      std::string(TextItem(table.items(), "model_type").substr(0, kLongestRole)));
  // The first containers held one model, and gave it no type.
  if (role.empty()) return "prefill_decode";
  return role.starts_with(kPrefix) ? role.substr(kPrefix.size()) : role;
}

// Where the header holds the digits of its UUID.
std::vector<size_t> UuidDigits(const std::vector<uint8_t>& header) {
  constexpr size_t kLength = 36, kVersionAt = 14, kVariantAt = 19;
  const container_wire::System* system = RootOf(header).system();
  const std::string_view uuid = TextItem(system != nullptr ? system->items() : nullptr, "uuid");
  std::vector<size_t> places;
  for (size_t i = 0; uuid.size() == kLength && i < kLength; ++i) {
    if (absl::ascii_isxdigit(uuid[i]) && i != kVersionAt && i != kVariantAt)
      places.push_back(&uuid[i] - AsText(header).data());
  }
  return places;
}

}  // namespace

bool IsLiteRtLm(std::span<const uint8_t> file) { return AsText(file).starts_with(kContainerMagic); }

absl::StatusOr<std::vector<Section>> ReadSections(const Bytes& file) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> header, CopyHeader(file));
  const std::vector<const container_wire::Section*> tables = SectionTables(header);
  if (tables.size() > kMostSections)
    return OverLimit("the container has over ", kMostSections, " sections");
  std::vector<Section> sections;
  std::vector<std::pair<uint64_t, uint64_t>> extents = {{0, header.size()}};
  for (const container_wire::Section* table : tables) {
    const auto [begin, end] = extents.emplace_back(table->begin(), table->end());
    TFLQ_ENSURE(begin >= header.size() && begin <= end && end <= file.size(),
                "the container is damaged or cut short: section ", sections.size(),
                " lies at bytes ", begin, " to ", end, " of ", file.size(),
                "; download or export it again");
    const auto type = static_cast<SectionType>(table->type());
    sections.push_back(
        {type, type == SectionType::kModel ? RoleOf(*table) : "", file.Slice(begin, end - begin)});
  }
  std::ranges::sort(extents);
  const auto overlap = [](const auto& a, const auto& b) { return a.second > b.first; };
  TFLQ_ENSURE(std::ranges::adjacent_find(extents, overlap) == extents.end(),
              "the container is damaged: its sections overlap; download or export it again");
  return sections;
}

absl::StatusOr<std::vector<Bytes>> ReplaceSections(const Bytes& file,
                                                   const SectionContents& contents) {
  static const uint8_t padding[kSectionAlignment] = {};
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(file));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> old, CopyHeader(file));
  const std::vector<const container_wire::Section*> tables = SectionTables(old);
  std::vector<uint8_t> header = old;
  std::vector<Bytes> pieces(1);
  uint64_t end = header.size();
  size_t seed = std::hash<std::string_view>()(AsText(old));
  for (size_t i = 0; i < sections.size(); ++i) {
    const auto put = [&](flatbuffers::voffset_t field) {
      const auto* table = reinterpret_cast<const flatbuffers::Table*>(tables[i]);
      std::memcpy(&header[table->GetAddressOf(field) - old.data()], &end, sizeof(end));
    };
    end += pieces.emplace_back(nullptr, std::span(padding, -end % kSectionAlignment)).size();
    put(container_wire::Section::VT_BEGIN);
    end += pieces.emplace_back(contents.contains(i) ? contents.at(i) : sections[i].content).size();
    put(container_wire::Section::VT_END);
    if (contents.contains(i))
      seed = 31 * seed + std::hash<std::string_view>()(AsText(pieces.back().span()));
  }
  // Whatever tells containers apart by it, as a cache of packed weights may, must see a new one.
  std::mt19937_64 random(seed);
  for (const size_t at : UuidDigits(old)) header[at] = "0123456789abcdef"[random() % 16];
  pieces[0] = Bytes::Of(std::move(header));
  return pieces;
}

}  // namespace tflq
