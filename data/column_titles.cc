#include "data/column_titles.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "data/names.h"

namespace tflq::data_io {
namespace {

// A title, taken apart at its last number.
struct NumberedTitle {
  std::string stem;
  int64_t number = 0;
};

std::optional<NumberedTitle> SplitAtNumber(const std::string& title) {
  static const RE2 kLastNumber(R"((|.*\D)(\d{1,9})(\D*))", RE2::Latin1);
  std::string before, after;
  int64_t number = 0;
  if (!RE2::FullMatch(Folded(title), kLastNumber, &before, &number, &after)) return std::nullopt;
  return NumberedTitle{Cat(before, "#", after), number};
}

bool DifferInAnAxis(const std::string& a, const std::string& b) {
  if (a.size() != b.size() || a == b) return false;
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  const auto is_axis = [](char c) { return c >= 'x' && c <= 'z'; };
  return is_axis(*in_a) && is_axis(*in_b) && std::equal(in_a + 1, a.end(), in_b + 1);
}

}  // namespace

bool IsTimeName(const std::string& title) {
  const Cells words = Words(title);
  const auto is_time = [](const std::string& word) {
    return IsAmong(word,
                   " t ts time timestamp stamp date datetime seconds millis elapsed epoch unix "
                   "frame step sample tick ");
  };
  return std::ranges::any_of(words, is_time) && std::ranges::all_of(words, [&](const auto& word) {
           return is_time(word) || IsAmong(word, " s sec ms us ns utc ");
         });
}

bool IsLabelTitle(const std::string& title) {
  const Cells words = Words(title);
  return IsLabelName(title) &&
         (IsLabelName(words.back()) || IsAmong(words.back(), " id idx index name no number "));
}

bool HasSibling(const std::string& title, const Cells& titles) {
  const std::optional<NumberedTitle> own = SplitAtNumber(title);
  return std::ranges::any_of(titles, [&](const std::string& other) {
    const std::optional<NumberedTitle> theirs = own ? SplitAtNumber(other) : std::nullopt;
    return (theirs && theirs->stem == own->stem && theirs->number != own->number) ||
           DifferInAnAxis(Folded(title), Folded(other));
  });
}

bool AreOutOfOrder(const Cells& titles) {
  if (const std::optional<TitleGrid> grid = FindTitleGrid(titles); grid && grid->quantities() > 1) {
    Cells first_step;
    for (const std::vector<size_t>& places : grid->places) first_step.push_back(titles[places[0]]);
    return AreOutOfOrder(first_step);
  }
  bool falls = false;
  for (size_t i = 1; i < titles.size(); ++i) {
    const std::optional<NumberedTitle> a = SplitAtNumber(titles[i - 1]),
                                       b = SplitAtNumber(titles[i]);
    if (a && b && a->stem == b->stem) {
      falls |= a->number > b->number;
    } else if (DifferInAnAxis(Folded(titles[i - 1]), Folded(titles[i]))) {
      falls |= Folded(titles[i - 1]) > Folded(titles[i]);
    } else {
      return false;
    }
  }
  return falls;
}

std::vector<size_t> TitleGrid::Order(bool steps_first) const {
  std::vector<size_t> order;
  for (size_t i = 0; i < quantities() * steps(); ++i) {
    order.push_back(steps_first ? places[i % quantities()][i / quantities()]
                                : places[i / steps()][i % steps()]);
  }
  return order;
}

std::optional<TitleGrid> FindTitleGrid(const Cells& titles) {
  std::map<std::string, size_t> quantity_of;
  std::vector<std::map<int64_t, size_t>> by_number;
  for (size_t place = 0; place < titles.size(); ++place) {
    const std::optional<NumberedTitle> title = SplitAtNumber(titles[place]);
    if (!title) return std::nullopt;
    const size_t quantity = quantity_of.try_emplace(title->stem, quantity_of.size()).first->second;
    by_number.resize(quantity_of.size());
    if (!by_number[quantity].emplace(title->number, place).second) return std::nullopt;
  }
  if (by_number.empty() || by_number[0].size() < 2) return std::nullopt;
  TitleGrid grid;
  for (const auto& series : by_number) {
    const auto number = [](const auto& entry) { return entry.first; };
    if (!std::ranges::equal(series, by_number[0], {}, number, number)) return std::nullopt;
    std::vector<size_t>& places = grid.places.emplace_back();
    for (const auto& entry : series) places.push_back(entry.second);
    // Numbers that fall all the way are lags, with the oldest step first.
    if (std::ranges::is_sorted(places, std::greater())) std::ranges::reverse(places);
  }
  return grid;
}

}  // namespace tflq::data_io
