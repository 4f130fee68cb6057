#include "regression/first_pass.h"

#include <cmath>

#include "support/formulas.h"

namespace betahat {
namespace {

// The effects are solved to 1e-12 of a column's length. A remainder below this share of its squares keeps under 9
// digits.
constexpr double kRoughShare = 1e-6;

// Each slot's weighted sum and squared length, from either kind of first sweep.
struct SlotMoments {
  const double *sums, *squares;
  Index sum_step, square_step, dense;
  const SparseDummies* dummies;

  SlotMoments(const Layout& layout, Job::Kind kind, const double* result, const SparseDummies* sparse = nullptr)
      : dense(layout.dense), dummies(sparse) {
    const bool by_level = kind == Job::kLevelSums;
    sums = result + (by_level ? padded(layout.dense) : kTallies);
    squares = by_level ? sums + padded(layout.dense) : sums;
    sum_step = by_level ? 1 : layout.ld();
    square_step = by_level ? 1 : layout.ld() + 1;
  }
  double sum(Index slot) const { return dummies && slot >= dense ? dummies->sum(slot - dense) : sums[slot * sum_step]; }
  double squared(Index slot) const {
    return dummies && slot >= dense ? dummies->squares(slot - dense) : squares[slot * square_step];
  }
};

template <class Visit>
void each_variable(const Design& design, Visit&& visit) {
  for (Index t = 0, v = 1; t < std::ssize(design.terms); ++t)
    for (Index j = 0; j < design.terms[t].width; ++j) visit(t, design.terms[t], v++);
}

void measure(const Design& design, const SlotMoments& moments, FirstPass& found) {
  const double mass = moments.squared(0);
  // Subtracting the effects rounds several times more.
  const double extra = design.effects.empty() ? 0 : 8 * kRoundoff;
  found.lengths[0] = std::sqrt(mass);
  found.spreads[0] = 0;
  found.noise[0] = kRoundoff * found.lengths[0];
  each_variable(design, [&](Index, const Term& term, Index v) {
    const Index slot = found.layout->variable_slot[v];
    const double mean = moments.sum(slot) / mass, centre = mean + found.basis->offset[v];
    found.spreads[v] = std::max(moments.squared(slot) - mean * moments.sum(slot), 0.0);
    found.lengths[v] = std::sqrt(found.spreads[v] + mass * centre * centre);
    found.noise[v] = (term.roundoff + extra) * found.lengths[v];
  });
}

bool in_range(double length) { return is_in_range(length * length); }

// Scales by powers of two, which change no digit. Returns whether any scale changed.
bool rescale(const Source& source, FirstPass& found) {
  const Design& design = source.design;
  bool needed = !in_range(found.lengths[0]);
  each_variable(design,
                [&](Index, const Term& term, Index v) { needed |= term.first.data && !in_range(found.lengths[v]); });
  if (!needed) return false;

  Basis& basis = *found.basis;
  const Buffer<double> sizes = source.run(basis, *found.layout, {Job::kMagnitudes});
  bool changed = false;
  const auto scale_for = [&](double size) {
    const int exponent = size > 0 ? std::clamp(std::ilogb(std::min(size, kLargestFinite)), -1000, 1000) : 0;
    changed |= std::abs(exponent) > 40;
    return std::abs(exponent) > 40 ? std::ldexp(1.0, -exponent / 2 * 2) : 1.0;
  };
  basis.weight_scale = scale_for(sizes[kTallies]);
  each_variable(design, [&](Index t, const Term& term, Index v) {
    if (term.first.data) basis.offset[v] *= basis.scale[v] = scale_for(sizes[kTallies + 1 + t]);
  });
  return changed;
}

// With a mean far from the shift, x'x - n mean^2 cancels. Returns whether any shift moved.
bool recentre(const Design& design, const SlotMoments& moments, FirstPass& found) {
  bool moved = false;
  each_variable(design, [&](Index, const Term& term, Index v) {
    const Index slot = found.layout->variable_slot[v];
    double& offset = found.basis->offset[v];
    if (term.is_factor() || moments.squared(slot) <= kAmplificationLimit / 4 * found.spreads[v]) return;
    const double mean = offset + moments.sum(slot) / moments.squared(0);
    moved |= std::exchange(offset, mean) != mean;
  });
  return moved;
}

// The solver's error is relative to a column's length before. Where the effects explain nearly all of that,
// solve again for what is left, unless it is already within `noise`.
Buffer<double> absorb(const Source& source, Absorber& absorber, const SparseDummies* dummies, Basis& basis,
                      const Layout& layout, Buffer<double> sums, const double* noise) {
  for (int round = 1;; ++round) {
    const Buffer<double> before(SlotMoments(layout, Job::kLevelSums, sums.data()).squares, layout.dense);
    if (!absorber.solve(layout, basis.weight_scale, sums.data())) return {};
    if (basis.effects) add_sums(sums.data(), basis.effects->data(), sums.size());
    basis.effects = std::make_shared<Buffer<double>>(std::move(sums));
    Buffer<double> gram = source.run(basis, layout, {Job::kGram});
    const SlotMoments after(layout, Job::kGram, gram.data());
    bool rough = round < absorber.least_rounds();
    for (Index s = 1; s < layout.dense; ++s)
      rough |= after.squared(s) < kRoughShare * before[s] && exceeds_rounding(after.squared(s), noise ? noise[s] : 0);
    if (dummies) dummies->write_gram(layout, gram.data() + kTallies);
    if (!rough || round == 3) return gram;
    sums = source.run(basis, layout, {Job::kLevelSums});
  }
}

}  // namespace

FirstPass first_pass(const Source& source, Absorber* absorber, bool shifted) {
  const Design& design = source.design;
  const Index variables = design.variables();
  FirstPass found;
  found.basis = std::make_shared<Basis>(Basis::identity(variables));
  found.layout = std::make_shared<Layout>(design, *found.basis);
  found.lengths = Buffer<double>(variables);
  found.spreads = Buffer<double>(variables);
  found.noise = Buffer<double>(variables);
  if (absorber) found.basis->slopes = absorber->slopes();
  if (shifted) {
    const Buffer<double> typical = typical_values(design);
    each_variable(design, [&](Index t, const Term&, Index v) { found.basis->offset[v] = typical[t]; });
  }

  const Job job = first_job(design);
  for (int attempt = 0;; ++attempt) {
    found.gram = source.run(*found.basis, *found.layout, job);
    if (found.gram[kRows] == 0) break;
    if (absorber && found.layout->size > found.layout->dense)
      found.dummies = std::make_shared<SparseDummies>(design, *found.basis, *found.layout);
    const SlotMoments moments(*found.layout, job.kind, found.gram.data(), found.dummies.get());
    measure(design, moments, found);
    if (attempt == 0 && rescale(source, found)) continue;
    if (attempt == 3 || !shifted || !recentre(design, moments, found)) break;
  }
  found.rows = static_cast<Index>(found.gram[kRows]);
  found.n = found.gram[design.frequency ? kFrequency : kRows];
  found.checksum = found.gram[kChecksum];
  found.saw_infinity = found.gram[kInfinite] > 0;
  if (found.rows == 0) {
    found.status = kNoRows;
  } else if (absorber && design.absorbs_constant()) {
    Buffer<double> noise(variables);
    for (Index v = 0; v < variables; ++v) noise[found.layout->variable_slot[v]] = found.noise[v];
    found.gram = absorb(source, *absorber, found.dummies.get(), *found.basis, *found.layout, std::move(found.gram),
                        noise.data());
  } else if (absorber) {
    give_constant_a_slot(design, *found.basis);
    found.layout = std::make_shared<Layout>(design, *found.basis);
    found.gram = cross_products(source, absorber, nullptr, *found.basis, *found.layout);
  }
  if (found.gram.empty()) found.status = kNotConverged;
  return found;
}

Buffer<double> cross_products(const Source& source, Absorber* absorber, const SparseDummies* dummies, Basis& basis,
                              const Layout& layout) {
  basis.effects.reset();
  Buffer<double> sums = source.run(basis, layout, first_job(source.design));
  if (source.design.effects.empty()) return sums;
  return absorb(source, *absorber, dummies, basis, layout, std::move(sums), nullptr);
}

void give_constant_a_slot(const Design& design, Basis& basis) {
  if (design.effects.empty() || design.absorbs_constant() || basis.find(0)) return;
  basis.derived.push_back({0, Buffer<double>::zeros(basis.variables())});
  basis.derived.back().coef[0] = 1;
}

}  // namespace betahat
