#include "effects/groups.h"

#include <cmath>

namespace betahat {
namespace {

constexpr Index kNearValues = 1 << 13;  // a larger table outgrows the nearest cache

// Whether so many rows are left out that dropping them beats carrying them through each pass. A sample tells.
bool leaves_many_out(const Design& design) {
  Index sampled = 0, used = 0;
  for (Index i = 0; i < design.rows; i += 997, ++sampled) used += design.mask[i];
  return 8 * used < 7 * sampled;
}

}  // namespace

EffectGroups::EffectGroups(const Design& design, const SlopeColumns& slopes) : components_(1) {
  const Index largest = design.largest_effect(), effects = std::ssize(design.effects);
  Grouping grouping = group_rows(design.effects[largest], design.rows);
  if (effects > 1 && leaves_many_out(design)) grouping = only_used(grouping, design.mask);
  starts_ = grouping.starts;
  for (Index e = 0; e < effects; ++e) {
    if (e == largest) continue;
    if (design.effects[e].levels > most_levels_) {
      most_levels_ = design.effects[e].levels;
      widest_entry_ = others_;
    }
    others_ += design.has_level(e) + design.slope_count(e);
    spare_ += static_cast<Code>(design.coefficients(e));
  }
  auto& [row_weights, inverse_masses] = components_[0];
  inverse_masses = Buffer<double>(count());
  levels_ = Buffer<Code>((rows() + kLevelsAhead) * others_);
  std::fill(levels_.begin() + rows() * others_, levels_.end(), spare_);
  if (design.weights.data) row_weights = Buffer<double>(rows());
  choose_hubs(design);

  in_parts(nullptr, 0,
           [&, weights = row_weights.data(), inverse_mass = inverse_masses.data()](Index first, Index last, double*) {
             const Flag* used = design.mask;
             const Row* order = grouping.order.data();
             const Index begin = starts_[first], end = starts_[last], step = others_;
             Code offset = 0, *out = levels_.data();
             for (Index e = 0; e < effects; ++e)
               for (Index a = 0; e != largest && a <= design.slope_count(e); ++a) {
                 const Code *codes = design.effects[e].codes, spare = spare_;
                 const Code start = std::exchange(offset, offset + static_cast<Code>(design.effects[e].levels));
                 if (a == 0 && !design.has_level(e)) continue;
                 for (Index i = begin; i < end; ++i) {
                   const Index row = order ? order[i] : i;
                   if (order) __builtin_prefetch(codes + order[std::min(i + 48, end - 1)]);
                   out[i * step] = spare + used[row] * (start + codes[row] - spare);
                 }
                 ++out;
               }
             for (Index i = begin; weights && i < end; ++i)
               weights[i] = used[grouping.row(i)] ? number(design.weights, grouping.row(i)) : 0;
             for (Index g = first; g < last; ++g) {
               double mass = 0;
               Index members = 0;
               if (!weights)
                 for (Index i = starts_[g]; i < starts_[g + 1]; ++i) members += used[order ? order[i] : i];
               else
                 for (Index i = starts_[g]; i < starts_[g + 1]; ++i) mass += weights[i];
               mass += members;
               inverse_mass[g] = mass > 0 && design.has_level(largest) ? 1 / mass : 0;
             }
           });
  if (slopes) read_slopes(design, *slopes, grouping);
}

void EffectGroups::read_slopes(const Design& design, const std::vector<OrthogonalSlopes>& slopes,
                               const Grouping& grouping) {
  const Index largest = design.largest_effect();
  std::vector<const double*> columns;  // of the entries of D; null for a level
  for (Index e = 0; e < std::ssize(slopes); ++e) {
    if (e == largest) continue;
    if (design.has_level(e)) columns.push_back(nullptr);
    for (Index a = 0; a < slopes[e].count(); ++a) columns.push_back(slopes[e].column(a));
  }
  if (std::ranges::count(columns, nullptr) < others_) values_ = Buffer<double>(rows() * others_);
  const OrthogonalSlopes& own = slopes[largest];
  for (Index a = 0; a < own.count(); ++a)
    components_.push_back({Buffer<double>(others_ ? rows() : 0), Buffer<double>(count())});
  in_parts(nullptr, 0, [&](Index first, Index last, double*) {
    for (Index a = 0; a < own.count(); ++a) {
      Component& component = components_[a + 1];
      for (Index g = first; g < last; ++g) component.inverse_mass[g] = own.inverse_mass(g, a);
      for (Index i = starts_[first]; others_ && i < starts_[last]; ++i)
        component.weights[i] = weight(i) * own.column(a)[grouping.row(i)];
    }
    for (Index i = starts_[first]; !values_.empty() && i < starts_[last]; ++i)
      for (Index e = 0; e < others_; ++e) values_[i * others_ + e] = columns[e] ? columns[e][grouping.row(i)] : 1;
  });
}

double EffectGroups::weight_span() const {
  double lightest = INFINITY, heaviest = 0;
  for (const double weight : components_[0].weights) {
    lightest = std::min(lightest, weight > 0 ? weight : lightest);
    heaviest = std::max(heaviest, weight);
  }
  return heaviest / lightest;
}

void EffectGroups::pass(const double* x, double* y, double* means, Index width) const {
  const Index ld = padded(width);
  in_parts(y, y ? levels() * ld : 0, [&](Index first, Index last, double* out) {
    for (Index c = 0; c < components(); ++c) {
      const GroupedLevels view{
          starts_.data(),         levels_.data(), others_, components_[c].weights.data(),
          inverse_mass(c).data(), values_.data(), c > 0,   most_levels_ * ld > kNearValues ? widest_entry_ : -1};
      kernels().group_pass(view, first, last, width, x, y ? out : nullptr, means ? means + c * count() * ld : nullptr);
    }
  });
  if (y) std::fill_n(y + spare_ * ld, ld, 0.0);
}

void EffectGroups::multiply(const Matrix& x, Matrix& out) const {
  std::fill_n(out[0], out.size(), 0.0);
  pass(x[0], out[0], nullptr, x.cols());
}

void EffectGroups::subtract_means(const double* means, Matrix& right) const {
  pass(nullptr, right[0], const_cast<double*>(means), right.cols());
}

void EffectGroups::subtract_effects(const Matrix& effects, double* means) const {
  pass(effects[0], nullptr, means, effects.cols());
}

}  // namespace betahat
