// Forms the Schur complement that groups.h defines.
#include <atomic>
#include <cmath>
#include <numeric>

#include "effects/groups.h"

namespace betahat {
namespace {

// Sums by level, read back in the order of first use.
class LevelSums {
 public:
  explicit LevelSums(Index levels)
      : place_(Buffer<Code>::zeros(levels)), levels_(levels + 2), sums_(Buffer<double>::zeros(levels + 1)) {}

  void add(Code level, double value) {
    Code& place = place_[level];
    if (!place) levels_[place = ++count_] = level;
    sums_[place] += value;
  }
  void add(const Code* levels, const double* values, Index count, double factor) {
    for (Index i = 0; i < count; ++i) add(levels[i], factor * values[i]);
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

// S is a sum of terms f v v'. Each row gives one, with its weight and its row of D; and each group gives one for each
// component, with minus the inverse mass and c. Taking one vector from all of a group's rows of D leaves S as it is. So
// the group's usual levels are taken off, and only the rows that have moved from them have anything left but hubs.
struct EffectGroups::Terms {
  SparseMatrix vectors;
  // For each entry of a vector that is no hub's: the row of S, and the vector and its multiple that are added there.
  std::vector<Code> rows;
  std::vector<std::pair<Index, double>> shares;
  double work = 0;  // the additions that those take
};

EffectGroups::Terms EffectGroups::terms_of(Index first, Index last) const {
  Terms terms;
  LevelSums sums(levels());
  std::vector<Code> usual(others_, -1);
  const auto has_moved = [&](Index i) {
    return std::ranges::any_of(other_entries_, [&](Index e) { return levels_[i * others_ + e] != usual[e]; });
  };
  const auto add_row = [&](Index i, double weight) {
    for (Index e = 0, at = i * others_; e < others_; ++e, ++at) {
      if (levels_[at] == usual[e]) continue;
      sums.add(levels_[at], weight * value(at));
      if (usual[e] >= 0) sums.add(usual[e], -weight);
    }
  };
  const auto close = [&](double factor) {
    SparseMatrix& vectors = terms.vectors;
    const Index v = vectors.size(), count = sums.count();
    sums.move_to(vectors);
    for (Index at = vectors.starts[v]; at < vectors.starts[v + 1]; ++at) {
      if (hub_of_level_[vectors.columns[at]] < hubs_) continue;
      terms.rows.push_back(vectors.columns[at]);
      terms.shares.emplace_back(v, factor * vectors.values[at]);
      terms.work += static_cast<double>(count);
    }
  };
  for (Index g = first; g < last; ++g) {
    Index movers = 0;
    for (const Index e : other_entries_) usual[e] = usual_level(g, e, movers);
    if (!movers) continue;
    for (Index i = starts_[g]; i < starts_[g + 1]; ++i)
      if (is_used(i) && has_moved(i)) {
        add_row(i, 1);
        close(weight(i));
      }
    for (Index c = 0; c < components(); ++c) {
      for (Index i = starts_[g]; i < starts_[g + 1]; ++i)
        if (is_used(i)) add_row(i, weight(i, c));
      close(-inverse_mass(c)[g]);
    }
  }
  return terms;
}

// S, with the hubs' rows left empty.
std::optional<SparseMatrix> EffectGroups::other_rows() const {
  const std::vector<Index> cuts = even_cuts(starts_, levels());
  std::vector<Terms> pieces(cuts.size() - 1);
  parallel_for(std::ssize(pieces), [&](Index p) { pieces[p] = terms_of(cuts[p], cuts[p + 1]); });
  std::vector<Index> firsts{0};
  double work = 0;
  for (const Terms& piece : pieces) {
    firsts.push_back(firsts.back() + std::ssize(piece.rows));
    work += piece.work;
  }
  if (firsts.back() > kMaxRows || work > 1e8 + 256.0 * rows()) return std::nullopt;
  Buffer<Code> row_of(firsts.back()), piece_of(firsts.back());
  parallel_for(std::ssize(pieces), [&](Index p) {
    std::ranges::copy(pieces[p].rows, row_of.data() + firsts[p]);
    std::fill(piece_of.data() + firsts[p], piece_of.data() + firsts[p + 1], static_cast<Code>(p));
  });

  const Grouping by_level = group_rows({row_of.data(), levels()}, row_of.size());
  const std::vector<Index> level_cuts = even_cuts(by_level.starts, levels());
  std::atomic<Index> room{(4 << 20) + 2 * rows()};
  std::vector<SparseMatrix> bands(level_cuts.size() - 1);
  parallel_for(std::ssize(bands), [&](Index band) {
    LevelSums sums(levels());
    for (Index level = level_cuts[band]; level < level_cuts[band + 1] && room >= 0; ++level) {
      for (Index place = by_level.starts[level]; place < by_level.starts[level + 1]; ++place) {
        const Index number = by_level.row(place), p = piece_of[number];
        const SparseMatrix& vectors = pieces[p].vectors;
        const auto [v, share] = pieces[p].shares[number - firsts[p]];
        sums.add(&vectors.columns[vectors.starts[v]], &vectors.values[vectors.starts[v]],
                 vectors.starts[v + 1] - vectors.starts[v], share);
      }
      room -= sums.count();
      sums.move_to(bands[band]);
    }
  });
  if (room < 0) return std::nullopt;
  return joined(std::move(bands));
}

}  // namespace betahat
