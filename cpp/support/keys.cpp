#include "support/keys.h"

#include <numeric>

#include "support/marks.h"
#include "support/reduce.h"

namespace betahat {
namespace {

// Each slice of the rows has its own counters, so there are fewer slices where the levels are many.
Index slices_for(const Key& key, Index rows) {
  const Index affordable = std::max<Index>(2, rows / (8 * key.levels + 1));
  return std::clamp<Index>(rows / kLightGrain, 1, std::min<Index>(thread_count(), affordable));
}

// Slices of sorted rows can be `shared`: cut between levels, they need only one set of counters.
std::vector<Buffer<Row>> count_in_slices(const Key& key, const Flag* mask, Index rows, bool shared = false) {
  const Index slices = shared ? rows / kLightGrain + 1 : slices_for(key, rows);
  const auto cut = [&](Index s) {
    const Index row = rows * s / slices;
    return shared && row < rows ? std::lower_bound(key.codes, key.codes + row, key.codes[row]) - key.codes : row;
  };
  std::vector<Buffer<Row>> counts(shared ? 1 : slices);
  if (shared) counts[0] = Buffer<Row>::zeros(key.levels);
  parallel_for(slices, [&](Index s) {
    Row* count = shared ? counts[0].data() : (counts[s] = Buffer<Row>::zeros(key.levels)).data();
    const Code* codes = key.codes;
    const auto add = [=](Index i) {
      if (codes[i] >= 0) count[codes[i]] += mask ? mask[i] : 1;
    };
    // Sorted rows wait for one another at their counter, so four stretches of them go side by side.
    const Index first = cut(s), last = cut(s + 1), quarter = (last - first) / 4;
    for (Index i = first; i < first + quarter; ++i)
      for (Index q = 0; q < 4; ++q) add(i + q * quarter);
    for (Index i = first + 4 * quarter; i < last; ++i) add(i);
  });
  return counts;
}

}  // namespace

Buffer<Index> count_levels(const Key& key, const Flag* mask, Index rows) {
  auto total = Buffer<Index>::zeros(key.levels);
  const std::vector<Buffer<Row>> counts = count_in_slices(key, mask, rows, key.is_sorted && key.levels > 1024);
  parallel_ranges(key.levels, kLightGrain / 2, [&](Index first, Index last) {
    for (const auto& count : counts)
      for (Index level = first; level < last; ++level) total[level] += count[level];
  });
  return total;
}

Buffer<Flag> present_levels(const Key& key, const Flag* mask, Index rows) {
  const auto place = [codes = key.codes, none = static_cast<Row>(key.levels), mask](Index i) {
    return std::min(static_cast<Row>(codes[i] | (mask ? mask[i] - 1 : 0)), none);
  };
  return {mark_places(key.levels, rows, place).data(), key.levels};
}

bool is_unique(const Key& key, Index rows) {
  if (key.levels != rows) return false;
  const Buffer<Flag> seen = present_levels(key, nullptr, rows);
  return std::find(seen.begin(), seen.end(), 0) == seen.end();
}

bool is_grouped(const Key& key, Index rows) {
  if (is_ascending(key, rows)) return true;
  auto seen = Buffer<Flag>::zeros(key.levels);
  Code current = -1;
  for (Index i = 0; i < rows; ++i) {
    const Code code = key.codes[i];
    if (code == current || code < 0) continue;
    if (std::exchange(seen[code], Flag{1})) return false;
    current = code;
  }
  return true;
}

Code steps_between(const Code* codes, Index rows) {
  std::atomic<Row> all{0};
  holds_throughout(rows, [=, &all](Index first, Index last) {
    Row steps = 0;
    for (Index i = std::max<Index>(first, 1); i < last; ++i)
      steps |= static_cast<Row>(codes[i]) - static_cast<Row>(codes[i - 1]);
    return (all |= steps) <= INT32_MAX;
  });
  return static_cast<Code>(all);
}

bool is_ascending(const Key& key, Index rows) {
  return (key.is_sorted || steps_between(key.codes, rows) >= 0) && (rows == 0 || key.codes[0] >= 0);
}

Placement place_rows(const Key& key, Index rows) {
  Placement placement{Buffer<Index>(key.levels + 1), count_in_slices(key, nullptr, rows), rows};
  Index total = 0;
  for (Index level = 0; level < key.levels; ++level) {
    placement.starts[level] = total;
    for (auto& cursor : placement.cursors) total += std::exchange(cursor[level], static_cast<Row>(total));
  }
  placement.starts[key.levels] = total;
  return placement;
}

Buffer<Index> run_starts(const Key& key, Index rows) {
  Buffer<Index> starts(key.levels + 1);
  const auto search = [&](Index level) { return std::lower_bound(key.codes, key.codes + rows, level) - key.codes; };
  const bool are_long = rows > 128 * key.levels;  // so that searching beats reading
  starts[0] = 0;
  parallel_ranges(key.levels, kLightGrain / 16, [&, ends = starts.data() + 1](Index first, Index last) {
    for (Index level = first; level < last; ++level) ends[level] = are_long ? search(level + 1) : 0;
    if (are_long) return;
    Index at = search(first);
    for (Index i = at, end = search(last); i < end; ++i) ends[key.codes[i]] = i + 1;
    for (Index level = first; level < last; ++level) at = ends[level] = std::max(ends[level], at);
  });
  return starts;
}

Grouping group_rows(const Key& key, Index rows) {
  if (is_ascending(key, rows)) return {run_starts(key, rows), {}};
  Placement placement = place_rows(key, rows);
  Buffer<Row> order(placement.starts[key.levels]);
  parallel_for(placement.slices(), [&](Index s) {
    Row *cursor = placement.cursors[s].data(), *out = order.data();
    const Code* codes = key.codes;
    for (Index i = placement.slice_start(s), last = placement.slice_start(s + 1); i < last; ++i) {
      if (const Code later = codes[std::min(i + 128, last - 1)]; later >= 0) __builtin_prefetch(out + cursor[later], 1);
      if (codes[i] >= 0) out[cursor[codes[i]]++] = static_cast<Row>(i);
    }
  });
  return {std::move(placement.starts), std::move(order)};
}

Grouping only_used(const Grouping& all, const Flag* mask) {
  const Index levels = all.starts.size() - 1, grain = levels / (all.starts[levels] / kLightGrain + 1) + 1;
  Grouping used{Buffer<Index>::zeros(levels + 1), {}};
  parallel_ranges(levels, grain, [&](Index first, Index last) {
    for (Index g = first, at = all.starts[first]; g < last; ++g) {
      Index count = 0;
      for (const Index end = all.starts[g + 1]; at < end; ++at) count += mask[all.row(at)];
      used.starts[g + 1] = count;
    }
  });
  std::partial_sum(used.starts.begin(), used.starts.end(), used.starts.begin());
  used.order = Buffer<Row>(used.starts[levels]);
  parallel_ranges(levels, grain, [&, order = used.order.data()](Index first, Index last) {
    for (Index at = all.starts[first], next = used.starts[first], end = used.starts[last]; next < end; ++at) {
      order[next] = static_cast<Row>(all.row(at));
      next += mask[all.row(at)];
    }
  });
  return used;
}

}  // namespace betahat
