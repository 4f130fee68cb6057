// Forms the Schur complement that groups.h defines.
#include <atomic>
#include <cmath>
#include <numeric>

#include "effects/groups.h"

namespace betahat {

// Sums by level, read back in the order of first use.
class EffectGroups::LevelSums {
 public:
  explicit LevelSums(Index levels)
      : place_(Buffer<Code>::zeros(levels)), levels_(levels + 2), sums_(Buffer<double>::zeros(levels + 1)) {}

  void add(Code level, double value) {
    Code& place = place_[level];
    if (!place) levels_[place = ++count_] = level;
    sums_[place] += value;
  }
  void add(const SparseMatrix& matrix, Index row, double factor) {
    for (Index at = matrix.starts[row]; at < matrix.starts[row + 1]; ++at)
      add(matrix.columns[at], factor * matrix.values[at]);
  }
  Index count() const { return count_; }
  void move_to(SparseMatrix& out) {
    out.columns.insert(out.columns.end(), &levels_[1], &levels_[1] + count_);
    out.values.insert(out.values.end(), sums_.begin() + 1, sums_.begin() + 1 + count_);
    for (Code at = 1; at <= count_; ++at) {
      place_[levels_[at]] = 0;
      sums_[at] = 0;
    }
    count_ = 0;
    out.starts.push_back(std::ssize(out.columns));
  }

 private:
  Buffer<Code> place_, levels_;
  Buffer<double> sums_;
  Code count_ = 0;
};

namespace {

SparseMatrix joined(std::vector<SparseMatrix> pieces) {
  SparseMatrix whole;
  std::size_t entries = 0;
  for (const SparseMatrix& piece : pieces) entries += piece.columns.size();
  whole.columns.reserve(entries);
  whole.values.reserve(entries);
  for (SparseMatrix& piece : pieces) {
    for (Index i = 1; i <= piece.size(); ++i) whole.starts.push_back(std::ssize(whole.columns) + piece.starts[i]);
    whole.columns.insert(whole.columns.end(), piece.columns.begin(), piece.columns.end());
    whole.values.insert(whole.values.end(), piece.values.begin(), piece.values.end());
    piece = {};
  }
  return whole;
}

// Cuts items into ranges of equal work, given the work before each item. Each range has sums for all the `levels`.
std::vector<Index> even_cuts(const Buffer<Index>& starts, Index levels) {
  const Index count = starts.size() - 1, parts = part_count(8 * starts[count], levels / 4);
  std::vector<Index> cuts{0};
  for (Index p = 1; p < parts; ++p)
    cuts.push_back(std::lower_bound(starts.begin(), starts.end(), starts[count] * p / parts) - starts.begin());
  cuts.push_back(count);
  return cuts;
}

}  // namespace

void EffectGroups::choose_hubs(const Design& design) {
  std::vector<std::pair<Index, Index>> effects;  // levels, and the number of the first
  for (Index e = 0, first = 0; e < std::ssize(design.effects); ++e)
    if (e != design.largest_effect()) {
      effects.emplace_back(design.coefficients(e), first);
      first += design.coefficients(e);
    }
  std::sort(effects.begin(), effects.end());
  // A dense block costs hubs^2 / 16 vector operations for each group.
  const double most = std::min(512.0, std::sqrt(256.0 * (rows() + 1) / (count() + 1)));
  std::size_t chosen = 0;
  for (; chosen < effects.size() && hubs_ + effects[chosen].first <= most; ++chosen)
    hubs_ += static_cast<Code>(effects[chosen].first);
  hub_of_level_ = Buffer<Code>(levels());
  std::fill(hub_of_level_.begin(), hub_of_level_.end(), hubs_);
  Code next = 0;
  for (std::size_t e = 0; e < chosen; ++e)
    for (Index level = 0; level < effects[e].first; ++level) hub_of_level_[effects[e].second + level] = next++;
  for (Index e = 0, first = 0, entry = 0; e < std::ssize(design.effects); ++e)
    if (e != design.largest_effect()) {
      auto& entries = hub_of_level_[first] < hubs_ ? hub_entries_ : other_entries_;
      for (Index a = !design.has_level(e); a <= design.slope_count(e); ++a) entries.push_back(entry++);
      first += design.coefficients(e);
    }
}

// S among the hubs, in the lower triangle. The last row holds what its diagonal lacks: that of D'WD.
Matrix EffectGroups::hub_block() const {
  Matrix sums(hubs_ + 2, hubs_ + 1);
  const Index ld = sums.ld(), others = others_;
  if (!hubs_) return sums;
  in_parts(sums[0], sums.size(), [&](Index first, Index last, double* out) {
    constexpr Index kBlock = 64;
    Buffer<double> totals(kBlock * ld), shares(kBlock * ld);
    const Code* hub = hub_of_level_.data();
    double* __restrict diagonal = out + (hubs_ + 1) * ld;
    for (Index top = first; top < last; top += kBlock) {
      const Index groups = std::min(kBlock, last - top);
      // With levels alone, D'WD's diagonal is the sum of the totals, which saves an addition in each row.
      const bool has_pairs = hub_entries_.size() > 1 || !values_.empty();
      for (Index i = starts_[top], end = starts_[top + groups]; has_pairs && i < end; ++i)
        for (std::size_t e = 0; e < hub_entries_.size(); ++e) {
          const Index at = i * others + hub_entries_[e];
          const Code own = hub[levels_[at]];
          const double weighted = weight(i) * value(at);
          if (!values_.empty()) diagonal[own] += weighted * value(at);
          for (std::size_t f = 0; f < e; ++f) {
            const Index earlier = i * others + hub_entries_[f];
            const Code other = hub[levels_[earlier]];
            out[std::max(own, other) * ld + std::min(own, other)] += weighted * value(earlier);
          }
        }
      for (Index c = 0; c < components(); ++c) {
        totals.clear();
        const double *weights = components_[c].weights.data(), *values = values_.data();
        const Code* level = levels_.data();
        for (Index g = 0; g < groups; ++g) {
          double* __restrict total = &totals[g * ld];
          for (const Index e : hub_entries_)
            for (Index i = starts_[top + g], end = starts_[top + g + 1]; i < end; ++i)
              total[hub[level[i * others + e]]] += (weights ? weights[i] : 1) * (values ? values[i * others + e] : 1);
        }
        for (Index g = 0; g < groups; ++g) {
          const double minus_inverse = -inverse_mass(c)[top + g];
          for (Index l = 0; c == 0 && !values && l < ld; ++l) diagonal[l] += totals[g * ld + l];
          for (Index l = 0; l < ld; ++l) shares[g * ld + l] = totals[g * ld + l] * minus_inverse;
        }
        kernels().gemm(hubs_, ld, groups, {shares.data(), 1, ld}, totals.data(), ld, out, ld, true);
      }
    }
  });
  return sums;
}

std::optional<SparseMatrix> EffectGroups::complement() const {
  std::optional<SparseMatrix> sparse =
      other_entries_.empty() ? SparseMatrix{std::vector<Index>(levels() + 1), {}, {}} : other_rows();
  if (!sparse || !hubs_) return sparse;
  std::vector<Code> level_of_hub(hubs_ + 1);
  std::vector<std::vector<std::pair<Code, double>>> hub_rows(hubs_);
  for (Code level = 0; level < levels(); ++level) {
    level_of_hub[hub_of_level_[level]] = level;
    for (Index at = sparse->starts[level]; at < sparse->starts[level + 1]; ++at)
      if (const Code hub = hub_of_level_[sparse->columns[at]]; hub < hubs_)
        hub_rows[hub].emplace_back(level, sparse->values[at]);
  }
  const Matrix block = hub_block();
  SparseMatrix whole;
  whole.columns.reserve(2 * sparse->columns.size() + hubs_ * hubs_);
  whole.values.reserve(whole.columns.capacity());
  const auto add = [&](Code column, double value) { whole.columns.push_back(column), whole.values.push_back(value); };
  for (Code level = 0; level < levels(); ++level) {
    for (Index at = sparse->starts[level]; at < sparse->starts[level + 1]; ++at)
      add(sparse->columns[at], sparse->values[at]);
    if (const Code i = hub_of_level_[level]; i < hubs_) {
      for (const auto& [column, value] : hub_rows[i]) add(column, value);
      for (Code j = 0; j < hubs_; ++j)
        add(level_of_hub[j], block[std::max(i, j)][std::min(i, j)] + (i == j ? block[hubs_ + 1][i] : 0));
    }
    whole.starts.push_back(std::ssize(whole.columns));
  }
  return whole;
}

// The level that half or more of a group's rows have in one entry of D, if its first row used does; otherwise -1.
Code EffectGroups::usual_level(Index g, Index entry, Index& unusual) const {
  const Code *level = levels_.data() + starts_[g] * others_ + entry, *end = levels_.data() + starts_[g + 1] * others_;
  while (level < end && *level == spare_) level += others_;
  const Code first = level < end ? *level : -1;
  Index same = 0, used = 0;
  for (; level < end; level += others_) {
    same += *level == first;
    used += *level != spare_;
  }
  const bool is_usual = 2 * same >= used && values_.empty() && inverse_mass()[g] > 0;
  unusual += is_usual ? used - same : used;
  return is_usual ? first : -1;
}

bool EffectGroups::has_few_movers() const {
  Index movers = 0, entries = 0;
  for (Index g = 0; g < count(); g += count() / 256 + 1) {
    for (const Index entry : other_entries_) usual_level(g, entry, movers);
    entries += starts_[g + 1] - starts_[g];
  }
  return 4 * movers <= entries;
}

// Taking one vector from all of a group's rows of D leaves S as it is. So the group's usual levels are taken off, and
// only the rows that have moved from them have anything left but hubs.
void EffectGroups::add_row(LevelSums& sums, Index i, const Code* usual, double factor) const {
  for (Index e = 0, at = i * others_; e < others_; ++e, ++at) {
    if (levels_[at] == usual[e]) continue;
    sums.add(levels_[at], factor * value(at));
    if (usual[e] >= 0) sums.add(usual[e], -factor);
  }
}

// Of some groups in a row.
struct EffectGroups::Movers {
  struct Move {
    Code entry, group;
  };
  SparseMatrix totals;       // c, for each group and component; empty where no row has moved
  std::vector<Move> moves;   // each entry of D that has moved, once for its own level and once for the usual one
  std::vector<Code> levels;  // those levels
  double work = 0;           // about the additions that their rows of S take
};

// Writes each group's usual level in each entry, or -1.
EffectGroups::Movers EffectGroups::find_movers(Index first, Index last, Code* usual_levels) const {
  Movers found;
  LevelSums sums(levels());
  for (Index g = first; g < last; ++g) {
    Code* usual = usual_levels + g * others_;
    std::fill_n(usual, others_, -1);
    Index movers = 0;
    for (const Index e : other_entries_) usual[e] = usual_level(g, e, movers);
    const Index begin = starts_[g], end = movers ? starts_[g + 1] : begin;
    for (const Index e : other_entries_)
      for (Index at = begin * others_ + e; at < end * others_; at += others_) {
        if (levels_[at] == usual[e] || levels_[at] == spare_) continue;
        for (const Code level : {levels_[at], usual[e]}) {
          if (level < 0) continue;
          found.moves.push_back({static_cast<Code>(at), static_cast<Code>(g)});
          found.levels.push_back(level);
        }
      }
    for (Index c = 0; c < components(); ++c) {
      for (Index i = begin; i < end; ++i)
        if (levels_[i * others_] != spare_) add_row(sums, i, usual, weight(i, c));
      found.work += std::pow(sums.count(), 2);
      sums.move_to(found.totals);
    }
  }
  return found;
}

// S, with the hubs' rows left empty.
std::optional<SparseMatrix> EffectGroups::other_rows() const {
  if (2 * levels_.size() > kMaxRows) return std::nullopt;
  const std::vector<Index> cuts = even_cuts(starts_, levels());
  std::vector<Movers> pieces(cuts.size() - 1);
  Buffer<Code> usual(count() * others_);
  parallel_for(std::ssize(pieces), [&](Index p) { pieces[p] = find_movers(cuts[p], cuts[p + 1], usual.data()); });
  std::vector<Index> firsts{0};
  double work = 0;
  for (const Movers& piece : pieces) {
    firsts.push_back(firsts.back() + std::ssize(piece.moves));
    work += piece.work;
  }
  if (work > 1e8 + 256.0 * rows()) return std::nullopt;
  Buffer<Code> level_of(firsts.back());
  parallel_for(std::ssize(pieces),
               [&](Index p) { std::ranges::copy(std::exchange(pieces[p].levels, {}), level_of.data() + firsts[p]); });

  const Grouping by_level = group_rows({level_of.data(), levels()}, level_of.size());
  const auto add_level = [&](LevelSums& sums, Index level) {
    for (Index place = by_level.starts[level], end = by_level.starts[level + 1], p = 0; place < end;) {
      if (by_level.row(place) >= firsts[p + 1])
        p = std::ranges::upper_bound(firsts, by_level.row(place)) - firsts.begin() - 1;
      const auto move_at = [&](Index at) { return pieces[p].moves[by_level.row(at) - firsts[p]]; };
      const Index from = place, g = move_at(place).group;
      while (place < end && by_level.row(place) < firsts[p + 1] && move_at(place).group == g) ++place;
      // Calls visit(row, its value at this level) over the group's moves.
      const auto each_move = [&](auto&& visit) {
        for (Index at = from; at < place; ++at) {
          const Row entry = move_at(at).entry;
          visit(entry / static_cast<Row>(others_), levels_[entry] == level ? value(entry) : -1);
        }
      };
      each_move([&](Index i, double own) { add_row(sums, i, &usual[g * others_], weight(i) * own); });
      for (Index c = 0; c < components(); ++c) {
        double total = 0;
        each_move([&](Index i, double own) { total += weight(i, c) * own; });
        sums.add(pieces[p].totals, (g - cuts[p]) * components() + c, -total * inverse_mass(c)[g]);
      }
    }
  };
  const std::vector<Index> level_cuts = even_cuts(by_level.starts, levels());
  std::atomic<Index> room{(4 << 20) + 2 * rows()};
  std::vector<SparseMatrix> bands(level_cuts.size() - 1);
  parallel_for(std::ssize(bands), [&](Index band) {
    LevelSums sums(levels());
    for (Index level = level_cuts[band]; level < level_cuts[band + 1] && room >= 0; ++level) {
      add_level(sums, level);
      room -= sums.count();
      sums.move_to(bands[band]);
    }
  });
  if (room < 0) return std::nullopt;
  return joined(std::move(bands));
}

}  // namespace betahat
