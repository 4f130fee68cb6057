#include "sweeps/job.h"

#include <cmath>
#include <optional>

#include "support/double_double.h"
#include "support/formulas.h"
#include "sweeps/products.h"

namespace betahat {
namespace {

struct Context {
  const Design& design;
  const Basis& basis;
  const Layout& layout;
  const Job& job;
};

void tally(const Context& at, RowBlock& block, double* sums) {
  sums[kRows] += block.inspection().kept;
  sums[kChecksum] += block.checksum();
  sums[kInfinite] += block.held_infinity();
  if (at.design.left_out && block.inspection().kept < block.count()) block.mark(false, at.design.left_out);
  if (!at.design.frequency) return;
  double count = 0;
  for (Index i = 0; i < block.count(); ++i) count += block.weights()[i];
  sums[kFrequency] += count / at.basis.weight_scale;
}

void magnitudes(const Context& at, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout, RowBlock::kRaw);
  block.sweep(slice, [&] {
    double* out = sums + kTallies;
    const auto add = [&](const double* values) {
      for (Index i = 0; i < block.count(); ++i) *out += std::fabs(values[i]);
    };
    add(block.weights());
    Index variable = 1, next_sparse = 0;
    for (const Term& term : at.design.terms) {
      ++out;
      if (Layout::is_sparse(at.design, term))
        add(block.sparse()[next_sparse++].values);
      else
        for (Index j = 0; j < term.width; ++j) add(block.slot(at.layout.variable_slot[variable + j]));
      variable += term.width;
    }
  });
}

void gram(const Context& at, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout);
  CrossProducts products(block);
  block.sweep(slice, [&] {
    tally(at, block, sums);
    products.add(at.layout.dense, nullptr, true, sums + kTallies);
  });
  products.finish(at.layout.dense, sums + kTallies);
}

// The largest effect's sums go to `largest_sums`, which the parts may share.
void level_sums(const Context& at, Slice slice, double* sums, double* largest_sums) {
  RowBlock block(at.design, at.basis, at.layout);
  const Index dense = at.layout.dense, ld = padded(dense), largest = at.design.largest_effect();
  Buffer<double> with_slope(block.capacity());
  block.sweep(slice, [&] {
    tally(at, block, sums);
    kernels().add_moments(block.view(dense), sums + ld, sums + 2 * ld);
    block.each_effect(-1, [&](Index e, const Code* levels, const double* factors, Index start) {
      const double* root = block.slot(0);
      for (Index i = 0; factors && i < block.rows(); ++i) with_slope[i] = root[i] * factors[i];
      double* table = (e == largest ? largest_sums : sums) + start * ld;
      fetch_levels(levels, block.count(), table, at.design.effects[e].levels, ld);
      kernels().sum_by_level(block.view(dense), factors ? with_slope.data() : root, levels, table, ld);
    });
  });
}

void gradient(const Context& at, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout, RowBlock::kRaw);
  Buffer<double> scratch(4 * block.capacity());
  double *high = scratch.data(), *low = high + block.capacity();
  double *weighted_high = low + block.capacity(), *weighted_low = weighted_high + block.capacity();
  double* out = sums + kTallies;
  block.sweep(slice, [&] {
    const Index rows = block.rows();
    block.combine_exactly(at.job.exact, high, low);
    for (Index i = 0; i < rows; ++i) {
      weighted_high[i] = 0;
      weighted_low[i] = low[i] * block.weights()[i];
    }
    kernels().add_products(weighted_high, weighted_low, high, block.weights(), 1, rows);
    for (Index s = 0; s < at.layout.loaded; ++s)
      kernels().exact_dot(block.slot(s), weighted_high, weighted_low, rows, out + 2 * s);
    for (const RowBlock::Sparse& factor : block.sparse())
      for (Index i = 0; i < block.count(); ++i) {
        if (factor.slots[i] < 0) continue;
        double* pair = out + 2 * factor.slots[i];
        const auto sum =
            Exact<double>{pair[0], pair[1]} + Exact<double>{weighted_high[i], weighted_low[i]} * factor.values[i];
        pair[0] = sum.high;
        pair[1] = sum.low;
      }
  });
}

// Divides each residual by (1 - leverage)^(power / 2). Returns the rows of leverage 1, which add nothing.
Index adjust_for_leverage(const Context& at, RowBlock& block, double* leverage, double* resid) {
  const Index count = block.count();
  const double *weights = block.weights(), unit = at.basis.weight_scale;
  if (!at.design.effects.empty()) {
    Index slope = 0;
    block.each_effect(0, [&](Index, const Code* levels, const double* factors, Index) {
      for (Index i = 0; !factors && i < count; ++i) leverage[i] += weights[i] / unit * at.job.inverse_mass[levels[i]];
      for (Index i = 0; factors && i < count; ++i)
        leverage[i] +=
            weights[i] / unit * factors[i] * factors[i] * (*at.basis.slopes)[0].inverse_mass(levels[i], slope);
      slope += factors != nullptr;
    });
  }
  for (Index i = 0; at.design.frequency && i < count; ++i) leverage[i] /= std::max(weights[i] / unit, 1.0);
  Index exact = 0;
  for (Index i = 0; i < count; ++i)
    if (has_leverage_one(leverage[i])) {
      ++exact;
      leverage[i] = resid[i] = 0;
    }
  const int power = at.job.leverage_power;
  for (Index i = 0; i < count; ++i)
    resid[i] = discounted(resid[i], leverage[i], power, [](double value) { return std::sqrt(value); });
  return exact;
}

// Residuals and meat in one pass, while each block is in cache.
void white(const Context& at, const std::vector<Matrix>& breads, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout);
  CrossProducts products(block);
  struct Fit {
    Index width;
    Combiner resid;
    std::optional<Quadratic> leverage;
  };
  std::vector<Fit> fits;
  const Index each = kTallies + at.layout.size * at.layout.ld();
  fits.reserve(at.job.fits.size());
  for (const auto& fit : at.job.fits) {
    fits.push_back({dense_width(at.layout, fit->columns), Combiner(block, fit->residual.data()), {}});
    if (at.job.leverage_power) fits.back().leverage.emplace(block, breads[fits.size() - 1], fits.back().width);
  }
  block.sweep(slice, [&] {
    double* out = sums;
    for (Fit& fit : fits) {
      double* resid = fit.resid.evaluate();
      if (fit.leverage) out[kLeverageOne] += adjust_for_leverage(at, block, fit.leverage->evaluate(), resid);
      for (Index i = 0; at.design.frequency && i < block.count(); ++i)
        resid[i] /= std::sqrt(std::max(block.weights()[i] / at.basis.weight_scale, 1.0));
      products.add(fit.width, resid, &fit == &fits.back(), out + kTallies);
      out += each;
    }
  });
  for (Index f = 0; f < std::ssize(fits); ++f) products.finish(fits[f].width, sums + f * each + kTallies);
}

// Each row's place in the job's table of clusters, or -1.
void place_in_table(const Context& at, RowBlock& block, Code* places) {
  const Code* codes = block.codes(at.design.clusters[at.job.key], -1);
  const Code first = static_cast<Code>(at.job.first), last = static_cast<Code>(at.job.last);
  for (Index i = 0, n = block.rows(); i < n; ++i)
    places[i] = codes[i] >= first && codes[i] < last ? codes[i] - first : -1;
}

void scores(const Context& at, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout);
  block.read_ahead(at.design.clusters[at.job.key]);
  std::vector<Combiner> combiners;
  combiners.reserve(at.job.fits.size());
  for (const auto& fit : at.job.fits) combiners.emplace_back(block, fit->residual.data());
  const Index width = dense_width(at.layout, at.job.fits[0]->columns), ld = sums_per_cluster(at.layout, at.job);
  Buffer<Code> levels(block.capacity());
  block.sweep(slice, [&] {
    const Index count = block.count();
    double* table = sums + kTallies;
    sums[kChecksum] += block.checksum();
    place_in_table(at, block, levels.data());
    fetch_levels(levels.data(), count, table, at.job.last - at.job.first, ld);
    for (Index i = 0; i < count; ++i)
      if (levels[i] >= 0) table[levels[i] * ld + at.layout.size] = 1;
    for (Combiner& combiner : combiners) {
      const double* resid = combiner.evaluate();
      kernels().sum_by_level(block.view(width), resid, levels.data(), table, ld);
      for (const RowBlock::Sparse& factor : block.sparse())
        kernels().tabulate(levels.data(), factor.slots, resid, factor.values, count, table, ld, 0);
      table += ld / std::ssize(combiners);
    }
  });
}

void cluster_grams(const Context& at, Slice slice, double* sums) {
  RowBlock block(at.design, at.basis, at.layout);
  block.read_ahead(at.design.clusters[at.job.key]);
  const Index dense = at.layout.dense, width = padded(dense), ld = at.layout.ld();
  const Index each = sums_per_cluster(at.layout, at.job);
  Buffer<double> rows(block.capacity() * width);
  Buffer<Code> levels(block.capacity());
  double* table = sums + kTallies;
  block.sweep(slice, [&] {
    place_in_table(at, block, levels.data());
    kernels().to_rows(block.view(dense), nullptr, rows.data(), width);
    for (Index s = 0; s < dense; ++s)
      kernels().scatter(rows.data(), width, padded(s + 1), block.count(), levels.data(), block.slot(s), table + s * ld,
                        each);
    for (const RowBlock::Sparse& factor : block.sparse())
      for (Index i = 0; i < block.count(); ++i) {
        if ((levels[i] | factor.slots[i]) < 0) continue;
        double* out = table + levels[i] * each + factor.slots[i] * ld;
        for (Index s = 0; s < dense; ++s) out[s] += factor.values[i] * rows[i * width + s];
        for (const RowBlock::Sparse* other = block.sparse().data(); other <= &factor; ++other)
          if (other->slots[i] >= 0) out[other->slots[i]] += factor.values[i] * other->values[i];
      }
  });
}

void add_exactly(double* total, const double* part, Index size) {
  for (Index i = 0; i < size; i += 2) {
    const auto sum = Exact<double>{total[i], total[i + 1]} + Exact<double>{part[i], part[i + 1]};
    total[i] = sum.high;
    total[i + 1] = sum.low;
  }
}

auto adder(const Job& job) { return job.kind == Job::kGradient ? add_exactly : add_sums; }

}  // namespace

Index sums_per_cluster(const Layout& layout, const Job& job) {
  return job.kind == Job::kScores ? std::ssize(job.fits) * padded(layout.size + 1) : layout.size * layout.ld();
}

Index result_size(const Design& design, const Layout& layout, const Job& job) {
  switch (job.kind) {
    case Job::kMagnitudes:
      return kTallies + 1 + std::ssize(design.terms);
    case Job::kLevelSums:
      return layout.level_rows * padded(layout.dense);
    case Job::kGradient:
      return kTallies + 2 * layout.size;
    case Job::kScores:
    case Job::kClusterGrams:
      return kTallies + (job.last - job.first) * sums_per_cluster(layout, job);
    default:
      return (job.kind == Job::kWhite ? std::ssize(job.fits) : 1) * (kTallies + layout.size * layout.ld());
  }
}

Parts parts_of(const Design& design, const Layout& layout, const Job& job) {
  // Where the rows come sorted by the largest effect, each part has its own levels and needs no copy of them.
  const Index largest = design.largest_effect();
  if (job.kind == Job::kLevelSums && is_grouped(design.effects[largest], design.rows))
    return {
        {0, design.rows}, layout, layout.effect_start[largest] * padded(layout.dense), design.effects[largest].codes};
  return {{0, design.rows}, layout, result_size(design, layout, job)};
}

void sweep(const Design& design, const Basis& basis, const Layout& layout, const Job& job, double* sums) {
  const Context at{design, basis, layout, job};
  std::vector<Matrix> breads;
  for (std::size_t f = 0; job.leverage_power && f < job.fits.size(); ++f) {
    breads.push_back(spread_to_slots(layout, job.fits[f]->columns, job.fits[f]->bread));
    if (!design.effects.empty()) breads.back()[0][0] = 0;  // an effect's own leverage holds the constant's
  }

  const Parts parts = parts_of(design, layout, job);
  const auto task = [&](Index part, double* out) {
    switch (job.kind) {
      case Job::kMagnitudes:
        return magnitudes(at, parts[part], out);
      case Job::kGram:
        return gram(at, parts[part], out);
      case Job::kLevelSums:
        return level_sums(at, parts[part], out, parts.keep_runs() ? sums : out);
      case Job::kGradient:
        return gradient(at, parts[part], out);
      case Job::kWhite:
        return white(at, breads, parts[part], out);
      case Job::kScores:
        return scores(at, parts[part], out);
      case Job::kClusterGrams:
        return cluster_grams(at, parts[part], out);
    }
  };
  reduce(parts.count(), sums, parts.sums(), task, adder(job));
}

void merge(const Job& job, double* total, const double* part, Index size) { adder(job)(total, part, size); }

}  // namespace betahat
