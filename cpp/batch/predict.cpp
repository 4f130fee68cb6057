#include "batch/predict.h"

#include <cmath>
#include <mutex>

#include "design/row_block.h"

namespace betahat {
namespace {

// The share of a term by which a row may miss: what cross-products cost the relation's coefficients, or a few times
// what the rank rule allows for the stored values.
double tolerance(double roundoff) { return kRankRoundoffs * std::max(kAmplificationLimit * kRoundoff, 4 * roundoff); }

// A row of coefficients by slot, with 0 where omitted, for no level and then for each level. One with no fit is NaN.
Buffer<double> by_level(const Layout& layout, Index levels, const Code* fit_of_level, const Predictors& fits) {
  const Index size = layout.size, skip = !fits.intercept;
  Buffer<double> table((levels + 1) * size);
  parallel_ranges(levels + 1, kLightGrain / size + 1, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      const Index fit = row ? fit_of_level[row - 1] : -1;
      for (Index v = 0; v < size; ++v) {
        const double coef = fit < 0 || v < skip ? 0 : fits.coef[fit * (size - skip) + v - skip];
        table[row * size + layout.variable_slot[v]] = fit < 0 ? NAN : std::isnan(coef) ? 0 : coef;
      }
    }
  });
  return table;
}

// out[i] = table[codes[i]] . row i. There are codes for `known` rows, which is more than the block's until the last.
void combine_by_level(RowBlock& block, const Code* codes, Index known, const double* table, double* __restrict out) {
  const Index count = block.count(), size = block.layout().size, dense = block.layout().dense, stride = block.stride();
  const double* z = block.slot(0);
  for (Index i = 0; i < count; ++i) {
    const double *coef = table + codes[i] * size, *later = table + codes[std::min(i + 48, known - 1)] * size;
    __builtin_prefetch(later);
    __builtin_prefetch(later + dense - 1);
    if (i % 16 == 0) fetch(block.ahead(), 16 * dense);
    double sum = coef[0];
    for (Index s = 1; s < dense; ++s) sum += coef[s] * z[s * stride + i];
    out[i] = sum;
  }
  for (const RowBlock::Sparse& factor : block.sparse())
    for (Index i = 0; i < count; ++i)
      if (factor.slots[i] >= 0) out[i] += table[codes[i] * size + factor.slots[i]] * factor.values[i];
}

// Whether rows keep the relations of their fits.
class Relations {
 public:
  Relations(const Design& design, const Predictors& fits)
      : terms_(fits.aliases), starts_(Buffer<Index>::zeros(terms_.empty() ? 0 : fits.count + 1)), tolerance_{0} {
    for (const AliasTerm& term : terms_) ++starts_[static_cast<Index>(term.fit) + 1];
    for (Index fit = 1; fit < starts_.size(); ++fit) starts_[fit] += starts_[fit - 1];
    for (const Term& term : design.terms) tolerance_.insert(tolerance_.end(), term.width, tolerance(term.roundoff));
  }

  bool hold(Index fit, RowBlock& block, Index i) const {
    if (terms_.empty()) return true;
    for (Index at = starts_[fit], end = starts_[fit + 1]; at < end;) {
      double sum = 0, slack = 0;
      for (const double relation = terms_[at].relation; at < end && terms_[at].relation == relation; ++at) {
        const AliasTerm& term = terms_[at];
        const auto v = static_cast<Index>(term.variable);
        const double z = value(block, block.layout().variable_slot[v], i);
        sum += term.coef * z;
        slack += std::max(term.slack, tolerance_[v] * std::fabs(term.coef)) * std::fabs(z);
      }
      if (std::fabs(sum) > slack) return false;
    }
    return true;
  }

 private:
  static double value(RowBlock& block, Index slot, Index i) {
    if (slot < block.layout().dense) return block.slot(slot)[i];
    for (const RowBlock::Sparse& factor : block.sparse())
      if (factor.slots[i] == slot) return factor.values[i];
    return 0;
  }

  std::span<const AliasTerm> terms_;
  Buffer<Index> starts_;           // of each fit's terms
  std::vector<double> tolerance_;  // of each variable, as the new rows store it
};

}  // namespace

std::vector<AliasTerm> alias_terms(Index fit, const Solution& solution) {
  const Relation& relation = solution.relation;
  std::vector<AliasTerm> terms{{double(fit), 0, 0, relation.by_variable[0], relation.slack}};
  for (Index v = 1; v < relation.by_variable.size(); ++v)
    if (const double coef = relation.by_variable[v] * solution.basis->scale[v]; coef != 0)
      terms.push_back({double(fit), 0, double(v), coef, 0});
  return terms;
}

std::vector<AliasTerm> alias_terms(Index fit, const Lanes& lanes, Index lane, Index lane_count) {
  std::vector<AliasTerm> terms;
  for (Index v = 1; v + 1 < lanes.cols; ++v) {
    if (lanes.abs_sum[v * lane_count + lane] != 0) continue;
    const double value = lanes.shift[v * lane_count + lane], allowed = tolerance(lanes.roundoff[v]);
    if (value != 0) terms.push_back({double(fit), double(v), 0, -value, allowed * std::fabs(value)});
    terms.push_back({double(fit), double(v), double(v), 1, allowed});
  }
  return terms;
}

Unpredicted predict_rows(const Design& design, const Key& key, const Code* fit_of_level, const Predictors& fits,
                         double* out) {
  const Basis basis = Basis::identity(design.variables());
  const Layout layout(design, basis);
  const Buffer<double> table = by_level(layout, key.levels, fit_of_level, fits);
  const Relations relations(design, fits);
  const bool is_plain = fits.aliases.empty() && std::count(fit_of_level, fit_of_level + key.levels, -1) == 0;
  Unpredicted total;
  std::mutex adding;
  parallel_ranges(design.rows, kLightGrain / 4, [&](Index first, Index last) {
    RowBlock block(design, basis, layout, RowBlock::kRaw);
    block.read_ahead(key);
    Unpredicted own;
    block.sweep({first, last}, [&] {
      const Code* codes = key.codes + block.row(0);
      double* values = out + block.row(0);
      own.saw_infinity |= block.held_infinity();
      combine_by_level(block, codes, design.rows - block.row(0), table.data() + layout.size, values);
      if (is_plain && block.inspection().kept == block.count()) return;
      for (Index i = 0; i < block.count(); ++i) {
        if (block.slot(0)[i] == 0 || codes[i] < 0) {
          values[i] = NAN;
        } else if (const Index fit = fit_of_level[codes[i]]; fit < 0) {
          ++own.unfitted;
        } else if (!relations.hold(fit, block, i)) {
          values[i] = NAN;
          ++own.undetermined;
        }
      }
    });
    const std::lock_guard lock(adding);
    total.unfitted += own.unfitted;
    total.undetermined += own.undetermined;
    total.saw_infinity |= own.saw_infinity;
  });
  return total;
}

}  // namespace betahat
