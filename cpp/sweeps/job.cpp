#include "sweeps/job.h"

#include <cmath>
#include <optional>

#include "support/double_double.h"
#include "support/limits.h"
#include "sweeps/scores.h"

namespace betahat {
namespace {

struct Context {
  const Design& design;
  const Basis& basis;
  const Layout& layout;
  const Job& job;
};

void tally(const Context& at, Panel& panel, double* sums) {
  sums[kRows] += panel.inspection().kept;
  sums[kChecksum] += panel.checksum();
  sums[kInfinite] += panel.held_infinity();
  if (!at.design.frequency) return;
  double count = 0;
  for (Index i = 0; i < panel.count(); ++i) count += panel.weights()[i];
  sums[kFrequency] += count / at.basis.weight_scale;
}

void magnitudes(const Context& at, Slice slice, double* sums) {
  Panel panel(at.design, at.basis, at.layout, Panel::kRaw);
  panel.sweep(slice, [&] {
    double* out = sums + kTallies;
    const auto add = [&](const double* values) {
      for (Index i = 0; i < panel.count(); ++i) *out += std::fabs(values[i]);
    };
    add(panel.weights());
    Index variable = 1, next_sparse = 0;
    for (const Term& term : at.design.terms) {
      ++out;
      if (Layout::is_sparse(at.design, term))
        add(panel.sparse()[next_sparse++].values);
      else
        for (Index j = 0; j < term.width; ++j) add(panel.slot(at.layout.variable_slot[variable + j]));
      variable += term.width;
    }
  });
}

void gram(const Context& at, Slice slice, double* sums) {
  Panel panel(at.design, at.basis, at.layout);
  CrossProducts products(panel);
  panel.sweep(slice, [&] {
    tally(at, panel, sums);
    products.add(at.layout.dense, nullptr, true, sums + kTallies);
  });
  products.finish(at.layout.dense, sums + kTallies);
}

// The largest effect's sums go to `largest_sums`, which the parts may share.
void level_sums(const Context& at, Slice slice, double* sums, double* largest_sums) {
  Panel panel(at.design, at.basis, at.layout);
  const Index dense = at.layout.dense, ld = padded(dense), largest = at.design.largest_effect();
  Buffer<double> rows(panel.capacity() * ld);
  panel.sweep(slice, [&] {
    tally(at, panel, sums);
    for (Index s = 0; s < dense; ++s) {
      sums[ld + s] += kernels().dot(panel.slot(s), panel.slot(0), panel.rows());
      sums[2 * ld + s] += kernels().dot(panel.slot(s), panel.slot(s), panel.rows());
    }
    kernels().to_rows(panel.view(dense), panel.slot(0), rows.data(), ld);
    for (Index e = 0; e < std::ssize(at.design.effects); ++e)
      kernels().scatter(rows.data(), ld, ld, panel.count(), panel.codes(at.design.effects[e], -1), nullptr,
                        (e == largest ? largest_sums : sums) + at.layout.effect_start[e] * ld, ld);
  });
}

void gradient(const Context& at, Slice slice, double* sums) {
  Panel panel(at.design, at.basis, at.layout, Panel::kRaw);
  Buffer<double> scratch(4 * panel.capacity());
  double *high = scratch.data(), *low = high + panel.capacity();
  double *weighted_high = low + panel.capacity(), *weighted_low = weighted_high + panel.capacity();
  double* out = sums + kTallies;
  panel.sweep(slice, [&] {
    const Index rows = panel.rows();
    panel.combine_exactly(at.job.exact, high, low);
    for (Index i = 0; i < rows; ++i) weighted_high[i] = 0, weighted_low[i] = low[i] * panel.weights()[i];
    kernels().add_products(weighted_high, weighted_low, high, panel.weights(), 1, rows);
    for (Index s = 0; s < at.layout.loaded; ++s)
      kernels().exact_dot(panel.slot(s), weighted_high, weighted_low, rows, out + 2 * s);
    for (const Panel::Sparse& factor : panel.sparse())
      for (Index i = 0; i < panel.count(); ++i) {
        if (factor.slots[i] < 0) continue;
        double* pair = out + 2 * factor.slots[i];
        const auto sum =
            Exact<double>{pair[0], pair[1]} + Exact<double>{weighted_high[i], weighted_low[i]} * factor.values[i];
        pair[0] = sum.high, pair[1] = sum.low;
      }
  });
}

// Divides each residual by (1 - leverage)^(power / 2). Returns the rows of leverage 1, which add nothing.
Index adjust_for_leverage(const Context& at, Panel& panel, double* leverage, double* resid) {
  const Index count = panel.count();
  const double *weights = panel.weights(), unit = at.basis.weight_scale;
  if (!at.design.effects.empty()) {
    const Code* levels = panel.codes(at.design.effects[0], 0);
    for (Index i = 0; i < count; ++i) leverage[i] += weights[i] / unit * at.job.inverse_mass[levels[i]];
  }
  for (Index i = 0; at.design.frequency && i < count; ++i) leverage[i] /= std::max(weights[i] / unit, 1.0);
  Index exact = 0;
  for (Index i = 0; i < count; ++i)
    if (!(1 - leverage[i] > kLeverageSlack)) ++exact, leverage[i] = resid[i] = 0;
  if (at.job.leverage_power == 1)
    for (Index i = 0; i < count; ++i) resid[i] /= std::sqrt(1 - leverage[i]);
  else
    for (Index i = 0; i < count; ++i) resid[i] /= 1 - leverage[i];
  return exact;
}

// Residuals and meat in one pass, while each block is in cache.
void white(const Context& at, const std::vector<Matrix>& breads, Slice slice, double* sums) {
  Panel panel(at.design, at.basis, at.layout);
  CrossProducts products(panel);
  struct Fit {
    Index width;
    Combiner resid;
    std::optional<Quadratic> leverage;
  };
  std::vector<Fit> fits;
  const Index each = kTallies + at.layout.size * at.layout.ld();
  fits.reserve(at.job.fits.size());
  for (const auto& fit : at.job.fits) {
    fits.push_back({dense_width(at.layout, fit->columns), Combiner(panel, fit->residual.data()), {}});
    if (at.job.leverage_power) fits.back().leverage.emplace(panel, breads[fits.size() - 1], fits.back().width);
  }
  panel.sweep(slice, [&] {
    double* out = sums;
    for (Fit& fit : fits) {
      double* resid = fit.resid.evaluate();
      if (fit.leverage) out[kLeverageOne] += adjust_for_leverage(at, panel, fit.leverage->evaluate(), resid);
      for (Index i = 0; at.design.frequency && i < panel.count(); ++i)
        resid[i] /= std::sqrt(std::max(panel.weights()[i] / at.basis.weight_scale, 1.0));
      products.add(fit.width, resid, &fit == &fits.back(), out + kTallies);
      out += each;
    }
  });
  for (Index f = 0; f < std::ssize(fits); ++f) products.finish(fits[f].width, sums + f * each + kTallies);
}

void scores(const Context& at, Slice slice, double* sums) {
  Panel panel(at.design, at.basis, at.layout);
  panel.read_ahead(at.design.clusters[at.job.key]);
  const Projection& fit = *at.job.fits[0];
  Combiner combiner(panel, fit.residual.data());
  const Index width = dense_width(at.layout, fit.columns), ld = padded(at.layout.size + 1);
  Buffer<double> rows(panel.capacity() * padded(width));
  Buffer<Code> levels(panel.capacity());
  double* table = sums + kTallies;
  panel.sweep(slice, [&] {
    const double* resid = combiner.evaluate();
    const Code* codes = panel.codes(at.design.clusters[at.job.key], -1);
    const Index count = panel.count();
    const Code first = static_cast<Code>(at.job.first), last = static_cast<Code>(at.job.last);
    for (Index i = 0; i < count; ++i) levels[i] = codes[i] >= first && codes[i] < last ? codes[i] - first : -1;
    for (Index i = 0; i < count; ++i)
      if (levels[i] >= 0) table[levels[i] * ld + at.layout.size] = 1;
    kernels().to_rows(panel.view(width), resid, rows.data(), padded(width));
    kernels().scatter(rows.data(), padded(width), padded(width), count, levels.data(), nullptr, table, ld);
    for (const Panel::Sparse& factor : panel.sparse())
      for (Index i = 0; i < count; ++i)
        if ((levels[i] | factor.slots[i]) >= 0) table[levels[i] * ld + factor.slots[i]] += resid[i] * factor.values[i];
  });
}

void add_exactly(double* total, const double* part, Index size) {
  for (Index i = 0; i < size; i += 2) {
    const auto sum = Exact<double>{total[i], total[i + 1]} + Exact<double>{part[i], part[i + 1]};
    total[i] = sum.high, total[i + 1] = sum.low;
  }
}

auto adder(const Job& job) { return job.kind == Job::kGradient ? add_exactly : add_sums; }

}  // namespace

Index result_size(const Design& design, const Layout& layout, const Job& job) {
  switch (job.kind) {
    case Job::kMagnitudes:
      return kTallies + 1 + std::ssize(design.terms);
    case Job::kLevelSums:
      return layout.level_rows * padded(layout.dense);
    case Job::kGradient:
      return kTallies + 2 * layout.size;
    case Job::kScores:
      return kTallies + (job.last - job.first) * padded(layout.size + 1);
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
    }
  };
  reduce(parts.count(), sums, parts.sums(), task, adder(job));
}

void merge(const Job& job, double* total, const double* part, Index size) { adder(job)(total, part, size); }

}  // namespace betahat
