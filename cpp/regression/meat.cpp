#include "regression/meat.h"

#include <cmath>

#include "sweeps/ordered.h"
#include "sweeps/scores.h"

namespace betahat {
namespace {

constexpr Index kMostScores = 12 << 20;  // numbers in one table of scores by cluster: 100 MB

Job job_for(Job::Kind kind, Solutions solutions) {
  Job job{kind};
  for (const Solution* solution : solutions) job.fits.push_back(solution->fit);
  return job;
}

std::vector<Meat> unpack(Solutions solutions, const Buffer<double>& sums, Tally count) {
  const Layout& layout = *solutions[0]->layout;
  std::vector<Meat> meats;
  for (const Solution* solution : solutions) {
    const double* own = &sums[std::ssize(meats) * (kTallies + layout.size * layout.ld())];
    meats.push_back({select_columns(layout, solution->fit->columns, own + kTallies),
                     static_cast<Index>(count == kRows ? sums[kRows] : own[count])});
  }
  return meats;
}

// Calls take(first level, levels, table, ld) on the summed scores, as many levels at a time as fit in memory.
template <class Take>
void each_score_table(const Source& source, const Solution& solution, Index key, Take&& take) {
  const Index ld = padded(solution.layout->size + 1), levels = source.design.clusters[key].levels;
  Job job{.kind = Job::kScores, .fits = {solution.fit}, .key = key};
  for (; job.last < levels; job.first = job.last) {
    job.last = std::min(levels, job.first + kMostScores / ld);
    const Buffer<double> sums = source.run(*solution.basis, *solution.layout, job);
    take(job.first, job.last - job.first, sums.data() + kTallies, ld);
  }
}

Meat tabled_cluster_meat(const Source& source, const Solution& solution, Index key) {
  const Layout& layout = *solution.layout;
  Matrix by_slot(layout.size, layout.size);
  Index clusters = 0;
  each_score_table(source, solution, key, [&](Index, Index levels, const double* table, Index ld) {
    for (Index g = 0; g < levels; ++g) clusters += table[g * ld + layout.size] > 0;
    const Index parts = part_count(levels * ld, by_slot.size());
    reduce(parts, by_slot[0], by_slot.size(), [&](Index part, double* out) {
      const Index first = levels * part / parts, count = levels * (part + 1) / parts - first;
      const double* rows = table + first * ld;
      kernels().gemm(layout.size, by_slot.ld(), count, {rows, 1, ld}, rows, ld, out, by_slot.ld(), true);
    });
  });
  return {select_columns(layout, solution.fit->columns, by_slot[0]), clusters};
}

Index lags_or_default(Index lags, Index periods) {
  // The nudge keeps a whole number whole: 51,200 periods give exactly 16.
  return lags >= 0 ? lags : static_cast<Index>(4 * std::pow(static_cast<double>(periods) / 100, 2.0 / 9) + 1e-12);
}

Meat bartlett(const Solution& solution, const double* by_slot, Index periods, Index lags) {
  Meat meat{select_columns(*solution.layout, solution.fit->columns, by_slot), periods, lags};
  meat.matrix.scale(1 / (static_cast<double>(lags) + 1));
  return meat;
}

}  // namespace

std::vector<Meat> white_meats(const Source& source, Solutions solutions, int leverage_power) {
  Job job = job_for(Job::kWhite, solutions);
  job.leverage_power = leverage_power;
  if (leverage_power && source.absorber) job.inverse_mass = source.absorber->inverse_mass();
  return unpack(solutions, source.run(*solutions[0]->basis, *solutions[0]->layout, job), kLeverageOne);
}

// Rows that come sorted need no table. Others are scattered to one, unless it would be large, when it is
// cheaper to visit the rows in sorted order.
std::vector<Meat> cluster_meats(const Source& source, Solutions solutions, Index key) {
  const Design& design = source.design;
  const Solution& first = *solutions[0];
  const Key& clusters = design.clusters[key];
  // A stream marks a key whose clusters are single rows by giving it no levels.
  if (source.stream ? clusters.levels == 0 : !design.frequency && is_unique(clusters, design.rows)) {
    std::vector<Meat> meats = white_meats(source, solutions, 0);
    for (Meat& meat : meats) meat.count = first.rows;
    return meats;
  }
  if (!source.stream) {
    const bool grouped = is_grouped(clusters, design.rows);
    if (grouped || clusters.levels * padded(first.layout->size + 1) > kMostScores) {
      const Grouping grouping = grouped ? Grouping{} : group_rows(clusters, design.rows);
      const Slice slice{0, grouped ? design.rows : grouping.starts[clusters.levels], grouping.order.data()};
      Job job = job_for(Job::kScores, solutions);
      job.key = key;
      return unpack(solutions, cluster_runs(design, *first.basis, *first.layout, job, slice), kRows);
    }
  }
  std::vector<Meat> meats;
  for (const Solution* solution : solutions) meats.push_back(tabled_cluster_meat(source, *solution, key));
  return meats;
}

Meat newey_west_meat(const Source& source, const Solution& solution, Index lags) {
  const Design& design = source.design;
  Slice slice{0, design.rows, design.time_order};
  Buffer<Flag> used;
  Buffer<Row> order;
  if (solution.rows < design.rows) {
    used = Buffer<Flag>(design.rows), order = Buffer<Row>(design.rows);
    find_usable(design, used.data());
    slice = {0, 0, order.data()};
    for (Index i = 0; i < design.rows; ++i) {
      order[slice.last] = design.time_order ? design.time_order[i] : static_cast<Row>(i);
      slice.last += used[order[slice.last]];
    }
  }
  Index periods = solution.rows;
  if (lags < 0 && !design.clusters.empty()) {
    const Buffer<Flag> seen = present_levels(design.clusters[0], used.data(), design.rows);
    periods = std::count(seen.begin(), seen.end(), 1);
  }
  lags = lags_or_default(lags, periods);
  const Buffer<double> sums = moving_meat(design, *solution.basis, *solution.layout, *solution.fit, lags, slice);
  return bartlett(solution, sums.data(), periods, lags);
}

Meat driscoll_kraay_meat(const Source& source, const Solution& solution, Index lags) {
  const Layout& layout = *solution.layout;
  std::vector<double> scores;
  std::vector<Index> times;
  each_score_table(source, solution, 0, [&](Index first, Index levels, const double* table, Index ld) {
    for (Index t = 0; t < levels; ++t) {
      if (table[t * ld + layout.size] == 0) continue;
      scores.insert(scores.end(), table + t * ld, table + t * ld + layout.ld());
      times.push_back(source.design.period_times[first + t]);
    }
  });
  const Index periods = std::ssize(times);
  lags = lags_or_default(lags, periods);
  const Matrix by_slot = moving_products(scores.data(), times.data(), periods, layout.size, lags);
  return bartlett(solution, by_slot[0], periods, lags);
}

}  // namespace betahat
