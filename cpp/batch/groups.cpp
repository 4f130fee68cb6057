#include <cmath>

#include "batch/batch.h"
#include "batch/members.h"
#include "batch/rearranged.h"

namespace betahat {
namespace {

constexpr Index kRowsPerTask = 1 << 13;
constexpr Index kThreadedRows = 1 << 17;  // a group this large has the threads to itself

// EffectGroups first ... last, which lie together in `design` from the row numbered start(first).
template <class Start>
void fit_in_order(const Design& design, Start&& start, Index first, Index last, const Row* origins, const Task& task,
                  Stack& stack) {
  const Index base = start(first);
  const auto fit = [&](Index from, Index to) {
    MemberFitter fitter(design, task, stack, origins);
    for (Index g = from; g < to; ++g) fitter.add({start(g) - base, start(g + 1) - base, g, start(g) - base});
    fitter.flush();
    stack.progress += start(to) - start(from);
  };
  // A small table is cut finer, so that the threads end together.
  const Index rows_per_task = std::clamp<Index>((start(last) - base) / 4, kRowsPerTask / 4, kRowsPerTask);
  std::vector<std::pair<Index, Index>> ranges;
  for (Index g = first, from = first; g < last; ++g) {
    if (start(g + 1) - start(g) >= kThreadedRows) {
      if (from < g) ranges.emplace_back(from, g);
      fit(g, from = g + 1);
    } else if (g + 1 == last || (start(g + 1) - start(from) + g - from >= rows_per_task)) {
      ranges.emplace_back(from, g + 1);
      from = g + 1;
    }
  }
  parallel_for(std::ssize(ranges), [&](Index r) { fit(ranges[r].first, ranges[r].second); });
}

// For a group too large to copy.
void fit_masked(const Design& design, const Key& by, Code level, const Task& task, Stack& stack) {
  Buffer<Flag> mask(design.rows);
  parallel_ranges(design.rows, kLightGrain,
                  [&, out = mask.data(), codes = by.codes, all = design.mask](Index first, Index last) {
                    for (Index i = first; i < last; ++i) out[i] = codes[i] == level;
                    for (Index i = first; all && i < last; ++i) out[i] &= all[i];
                  });
  Design masked = design;
  masked.mask = mask.data();
  Buffer<double> resid(stack.resid ? design.rows : 0);
  fit_member(masked, task, stack, level, resid.data());
  for (Index i = 0; i < resid.size(); ++i)
    if (mask[i]) stack.resid[i] = resid[i];
}

// Copies the rows of levels first ... last to their places, less `base`.
void sort_into(const Design& design, Rearranged& sorted, const Key& by, Placement& placement, Index first, Index last) {
  const Row base = static_cast<Row>(placement.starts[first]), levels = static_cast<Row>(last - first);
  parallel_for(placement.slices(), [&](Index s) {
    Row rows[Rearranged::kBlock], places[Rearranged::kBlock], *cursor = placement.cursors[s].data();
    const Code* codes = by.codes;
    const Row lowest = static_cast<Row>(first);
    ReadAhead reading(design, Rearranged::kBlock);
    reading.add(by);
    for (const Key& key : design.clusters) reading.add(key);
    for (Index i = placement.slice_start(s), end = placement.slice_start(s + 1), blocks = 0; i < end;) {
      if (++blocks % 64 == 0) checkpoint();
      Index count = 0;
      const Index start = i;
      fetch(reading.get(), Rearranged::kBlock);
      for (const Index stop = std::min(end, i + Rearranged::kBlock); i < stop; ++i) {
        rows[count] = static_cast<Row>(i);
        count += static_cast<Row>(codes[i]) - lowest < levels;
      }
      for (Index r = 0; r < count; ++r) places[r] = cursor[codes[rows[r]]]++ - base;
      reading.aim(i, i - start < 16 * count ? Rearranged::kBlock : 0);
      sorted.copy(rows, places, count, reading.get());
    }
  });
}

}  // namespace

void fit_groups(const Design& design, const Key& by, const Task& task, Stack& stack) {
  if (is_ascending(by, design.rows)) {
    const Buffer<Index> starts = run_starts(by, design.rows);
    return fit_in_order(design, [&](Index g) { return starts[g]; }, 0, by.levels, nullptr, task, stack);
  }
  Placement placement = place_rows(by, design.rows);
  const auto start = [&](Index g) { return placement.starts[g]; };

  // Reading a group's rows where they lie would fetch a cache line for each number. So sort them into a copy, as
  // many groups at a time as fit in a little over half of the input's size.
  const double share = 0.55 * Rearranged::source_bytes_per_row(design) / Rearranged::bytes_per_row(design);
  const Index capacity =
      std::max<Index>(static_cast<Index>(share * design.rows), std::min<Index>(design.rows, 1 << 15));
  Rearranged sorted(design, capacity, stack.resid);
  for (Index first = 0, last; first < by.levels; first = last) {
    last = std::upper_bound(&placement.starts[first], placement.starts.end(), start(first) + capacity) -
           placement.starts.begin() - 1;
    if (last == first) {
      fit_masked(design, by, static_cast<Code>(last++), task, stack);
      stack.progress += start(last) - start(first);
      continue;
    }
    sort_into(design, sorted, by, placement, first, last);
    fit_in_order(sorted.design(), start, first, last, sorted.origins(), task, stack);
  }
}

void fit_blocks(const Design& design, Index size, Index count, const Task& task, Stack& stack) {
  fit_in_order(design, [size](Index g) { return g * size; }, 0, count, nullptr, task, stack);
}

}  // namespace betahat
