#include "effects/structure.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <numeric>
#include <optional>

#include "effects/redundant_slopes.h"
#include "kernels/kernels.h"
#include "support/reduce.h"

namespace betahat {
namespace {

Code read_shared(const Code& place) { return __atomic_load_n(&place, __ATOMIC_RELAXED); }

// Sets the place to `value` if it holds `expected`. Returns what it held.
Code replace_shared(Code& place, Code expected, Code value) {
  __atomic_compare_exchange_n(&place, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

// Whether holds(first, this), for each row whose level of `by` some row has first met with another level of `other`.
// It is called from many threads. Rows with a code past `by.levels` are passed over.
template <class Test>
bool each_link(const Design& design, const Key& by, const Key& other, Test&& holds) {
  auto met = Buffer<Code>::zeros(by.levels);  // the level of `other`, plus 1
  return holds_throughout(design.rows, [&](Index first, Index last) {
    const Code *levels = by.codes, *others = other.codes;
    const Flag* used = design.mask;
    Code* places = met.data();
    const auto visit = [&, count = static_cast<Row>(by.levels)](Index i) {
      if (static_cast<Row>(levels[i]) >= count || !used[i]) return true;
      Code known = read_shared(places[levels[i]]);
      if (!known) known = replace_shared(places[levels[i]], 0, others[i] + 1);
      return !known || known == others[i] + 1 || holds(known - 1, others[i]);
    };
    // A row like the one before it tells nothing new, and in a panel most are.
    for (Index top = first; top < last; top += kMostPairs)
      for (auto rows = kernels().new_pairs(levels + top, others + top, used + top, std::min(kMostPairs, last - top));
           rows; rows &= rows - 1)
        if (!visit(top + std::countr_zero(rows))) return false;
    return true;
  });
}

// Of the graph whose edges are the rows; `smaller` has `present` levels in them. A level's parent is never after it.
Index components(const Design& design, const Key& larger, const Key& smaller, Index present) {
  Buffer<Code> parent(smaller.levels);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](Code level) {
    for (Code above; (above = read_shared(parent[level])) != level;) {
      const Code further = read_shared(parent[above]);
      if (further != above) __atomic_store_n(&parent[level], further, __ATOMIC_RELAXED);
      level = further;
    }
    return level;
  };
  std::atomic<Index> count{present};
  const auto join = [&](Code a, Code b) {
    while ((a = root(a)) != (b = root(b)))
      if (const Code later = std::max(a, b); replace_shared(parent[later], later, std::min(a, b)) == later)
        return --count > 1;
    return true;
  };
  // A few of the firms are enough to connect the years, in whatever order the rows come.
  if (const Key some{larger.codes, 64 * smaller.levels}; 8 * some.levels < larger.levels && count > 1)
    each_link(design, some, smaller, join);
  if (count > 1) each_link(design, larger, smaller, join);
  return count;
}

// An effect whose groups are unions of another's adds nothing; each other loses its largest count of
// connected components with an earlier one. That is exact for two effects, and reghdfe's bound for more.
std::vector<Index> count_levels_of(const Design& design, const std::vector<Index>& present, std::vector<bool> aside) {
  const auto& effects = design.effects;
  const Index count = std::ssize(effects);
  for (Index e = count - 1; e >= 0; --e)
    for (Index f = 0; f < count && !aside[e]; ++f)
      aside[e] = f != e && !aside[f] && present[f] >= present[e] && is_nested(design, effects[f], effects[e]);
  std::vector<Index> counted(count);
  for (Index e = 0; e < count; ++e) {
    if (aside[e]) continue;
    Index redundant = 0;
    for (Index f = 0; f < e; ++f) {
      const Index small = present[f] < present[e] ? f : e, large = e + f - small;
      if (!aside[f])
        redundant = std::max(redundant, components(design, effects[large], effects[small], present[small]));
    }
    counted[e] = present[e] - redundant;
  }
  return counted;
}

// A level keeps the count of its rows and the XOR of their numbers, which is the last row's once one is left.
Index peel(const Design& design, std::vector<Buffer<Index>>& sizes, std::vector<Row> lonely, Flag* used) {
  const auto& effects = design.effects;
  std::vector<Buffer<Row>> members;
  for (const Key& effect : effects) {
    Row* member = members.emplace_back(Buffer<Row>::zeros(effect.levels)).data();
    for (Index i = 0; i < design.rows; ++i)
      if (used[i]) member[effect.codes[i]] ^= static_cast<Row>(i);
  }
  Index dropped = 0;
  while (!lonely.empty()) {
    const Row row = lonely.back();
    lonely.pop_back();
    if (!used[row] || (design.frequency && number(design.weights, row) > 1)) continue;
    used[row] = 0;
    ++dropped;
    for (std::size_t e = 0; e < effects.size(); ++e) {
      const Code level = effects[e].codes[row];
      members[e][level] ^= row;
      if (--sizes[e][level] == 1) lonely.push_back(members[e][level]);
    }
  }
  return dropped;
}

// Drops the listed rows, unless that would leave another row alone.
std::optional<Index> drop_once(const Design& design, std::vector<Buffer<Index>> sizes, const std::vector<Row>& lonely,
                               Flag* used) {
  if (design.frequency) return std::nullopt;
  for (Row row : lonely)
    for (std::size_t e = 0; e < sizes.size(); ++e)
      if (--sizes[e][design.effects[e].codes[row]] == 1) return std::nullopt;
  for (Row row : lonely) used[row] = 0;
  return std::ssize(lonely);
}

}  // namespace

bool is_nested(const Design& design, const Key& inner, const Key& outer) {
  return inner.codes == outer.codes || each_link(design, inner, outer, [](Code, Code) { return false; });
}

Index drop_singletons(const Design& design, Flag* used) {
  std::vector<Buffer<Index>> sizes;
  std::vector<Row> lonely;
  std::mutex lock;
  for (const Key& effect : design.effects) {
    // Years and industries have often all had two rows early on. Their sizes are then counted only if needed.
    const Index head = std::min(design.rows, std::max<Index>(4096, 64 * effect.levels));
    const auto is_several = [](Index size) { return size > 1; };
    const bool is_crowded =
        16 * head < design.rows && std::ranges::all_of(count_levels(effect, used, head), is_several);
    const Buffer<Index>& size =
        sizes.emplace_back(is_crowded ? Buffer<Index>() : count_levels(effect, used, design.rows));
    if (std::find(size.begin(), size.end(), 1) == size.end()) continue;
    parallel_ranges(design.rows, kLightGrain, [&](Index first, Index last) {
      std::vector<Row> found;
      for (Index i = first; i < last; ++i)
        if (used[i] & (size[std::max(effect.codes[i], 0)] == 1)) found.push_back(static_cast<Row>(i));
      const std::lock_guard guard(lock);
      lonely.insert(lonely.end(), found.begin(), found.end());
    });
  }
  if (lonely.empty()) return 0;
  for (std::size_t e = 0; e < sizes.size(); ++e)
    if (sizes[e].empty()) sizes[e] = count_levels(design.effects[e], used, design.rows);
  std::sort(lonely.begin(), lonely.end());
  lonely.erase(std::unique(lonely.begin(), lonely.end()), lonely.end());
  if (const auto dropped = drop_once(design, sizes, lonely, used)) return *dropped;
  return peel(design, sizes, std::move(lonely), used);
}

Absorbed count_absorbed(const Design& design, const SlopeColumns& slopes, bool clustered) {
  Absorbed result;
  if (design.effects.empty()) return result;
  std::vector<Index> present;
  std::vector<bool> nested;
  for (const Key& key : design.effects) {
    AbsorbedEffect& effect = result.effects.emplace_back();
    effect.is_present = present_levels(key, design.mask, design.rows);
    effect.levels = std::ranges::count(effect.is_present, 1);
    for (std::size_t m = 1; clustered && m <= design.clusters.size() && !effect.is_nested; m *= 2)
      effect.is_nested = is_nested(design, key, design.clusters[m - 1]);
    present.push_back(effect.levels);
    nested.push_back(effect.is_nested);
  }
  const auto sum = [](const std::vector<Index>& each) { return std::accumulate(each.begin(), each.end(), Index{0}); };
  std::vector<bool> aside;
  for (Index e = 0; e < std::ssize(present); ++e) aside.push_back(!design.has_level(e));
  const std::vector<Index> counted = count_levels_of(design, present, aside);
  result.clustered = result.levels = sum(counted);
  if (std::ranges::count(nested, true)) {
    for (std::size_t e = 0; e < aside.size(); ++e) aside[e] = aside[e] || nested[e];
    result.clustered = std::max<Index>(design.absorbs_constant(), sum(count_levels_of(design, present, aside)));
  }
  for (Index e = 0; e < std::ssize(counted); ++e) {
    AbsorbedEffect& effect = result.effects[e];
    effect.counted = counted[e];
    for (Index a = 0; a < design.slope_count(e); ++a) effect.slopes.push_back(count_slopes(design, *slopes, e, a));
    result.levels += sum(effect.slopes);
    result.clustered += sum(effect.slopes);
  }
  return result;
}

}  // namespace betahat
