#include "effects/absorber.h"

#include <cmath>

#include "linalg/conjugate_gradients.h"
#include "support/threads.h"

namespace betahat {
namespace {

// Of each column's length. What is left unsolved lies among the effects, so coefficients feel only its
// square.
constexpr double kTolerance = 1e-12;
// Past this, the lightest rows vanish in the rounding of the heaviest, and their residuals would be wrong.
constexpr double kWidestWeightSpan = 1e13;
// Forming the complement costs about this many passes over the rows.
constexpr double kStepsWorthTrying = 24;

ConjugateGradients::Operator divide_by(const Buffer<double>& diagonal) {
  return [&diagonal](const Matrix& in, Matrix& out) {
    parallel_ranges(in.rows(), kLightGrain / 8, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        const double inverse = diagonal[i] > 0 ? 1 / diagonal[i] : 0;
        for (Index j = 0; j < in.ld(); ++j) out[i][j] = in[i][j] * inverse;
      }
    });
  };
}

}  // namespace

// Well-connected effects converge in a few passes over the rows. For the others, form the complement, and
// factor it where that is cheap, as it is for the thin graphs on which iteration is slowest.
std::optional<Matrix> Absorber::solve_others(Matrix right, const Buffer<double>& mass, Buffer<double> goals) {
  ConjugateGradients solver(std::move(right), std::move(goals));
  ConjugateGradients::Operator system = [&](const Matrix& x, Matrix& out) { groups_.multiply(x, out); };
  if (!formed_) {
    double before = 0;
    const auto promising = [&](Index steps, double excess) {
      const double gain = std::log(std::exchange(before, excess) / excess);
      return steps < 2 || std::log(excess) < gain * (kStepsWorthTrying - steps);
    };
    if (!groups_.has_few_movers() && solver.run(system, divide_by(mass), promising)) return solver.solution();
    formed_ = true;
    complement_ = groups_.complement();
    if (complement_)
      envelope_ = Envelope::factor(*complement_, mass, 1e-9 / std::max(weight_span_, 1.0),
                                   2e8 + 2000.0 * complement_->values.size());
  }

  Buffer<double> diagonal = mass;
  ConjugateGradients::Operator precondition = divide_by(diagonal);
  if (complement_) {
    system = [&](const Matrix& x, Matrix& out) { complement_->multiply(x, out); };
    for (Index i = 0; i < diagonal.size(); ++i)
      for (Index at = complement_->starts[i]; at < complement_->starts[i + 1]; ++at)
        if (complement_->columns[at] == i) diagonal[i] = std::max(complement_->values[at], 1e-3 * mass[i]);
  }
  if (envelope_) precondition = [&](const Matrix& in, Matrix& out) { envelope_->solve(in, out); };
  const Index most_steps = std::min<Index>(1000 + 4 * groups_.levels(), 100000);
  if (!solver.run(system, precondition, [&](Index steps, double) { return steps < most_steps; })) return std::nullopt;
  return solver.solution();
}

bool Absorber::solve(const Layout& layout, double weight_scale, double* table) {
  const Index ld = padded(layout.dense), levels = groups_.levels();
  const double* squares = table + 2 * ld;
  double *others = table + Layout::kSpareRows * ld, *means = others + levels * ld;
  // Slot 0 holds each level's weight. It is no column, and keeps its value in the blocks.
  parallel_ranges(groups_.count(), kLightGrain / 8, [&](Index first, Index last) {
    for (Index c = 0; c < groups_.components(); ++c)
      for (Index g = first; g < last; ++g) {
        double* mean = means + (c * groups_.count() + g) * ld;
        const double inverse = groups_.inverse_mass(c)[g] / weight_scale;
        for (Index j = 0; j < ld; ++j) mean[j] *= inverse;
        mean[0] = 0;
      }
  });
  if (slopes_ && !std::ranges::all_of(*slopes_, &OrthogonalSlopes::is_in_range)) return false;
  if (!groups_.has_others()) return true;
  if (weight_span_ > kWidestWeightSpan) return false;

  Matrix right(levels, layout.dense);
  Buffer<double> mass(levels), goals(layout.dense);
  for (Index i = 0; i < levels; ++i) {
    for (Index j = 0; j < ld; ++j) right[i][j] = others[i * ld + j] / weight_scale;
    mass[i] = std::exchange(right[i][0], 0);
  }
  for (Index e = 0; slopes_ && e < std::ssize(*slopes_); ++e)
    for (Index a = 0; e != design_.largest_effect() && a < design_.slope_count(e); ++a) {
      const Index count = design_.effects[e].levels,
                  first = layout.effect_start[e] - Layout::kSpareRows + (a + 1) * count;
      for (Index level = 0; level < count; ++level) mass[first + level] = (*slopes_)[e].mass(level, a);
    }
  // The heavy rows make up a column's length, so the light ones need a tighter goal, as far as rounding allows.
  const double tightening = weight_span_ > 1e4 ? std::max(1e4 / weight_span_, 1e-5) : 1;
  for (Index j = 0; j < layout.dense; ++j) goals[j] = kTolerance * kTolerance * tightening * squares[j] / weight_scale;
  groups_.subtract_means(means, right);
  const std::optional<Matrix> effects = solve_others(std::move(right), mass, std::move(goals));
  if (!effects) return false;
  std::copy_n((*effects)[0], effects->size(), others);
  groups_.subtract_effects(*effects, means);
  return true;
}

}  // namespace betahat
