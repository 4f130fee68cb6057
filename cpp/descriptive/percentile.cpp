#include "descriptive/percentile.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "descriptive/sample.h"

namespace betahat {
namespace {

using Limits = std::numeric_limits<double>;

// The two ranks, from 0, whose values are averaged. They are equal or adjacent.
std::pair<Index, Index> ranks(Index n, double share) {
  // 100 * 0.07 is not quite 7 in binary.
  const double place = n * share, nearest = std::round(place);
  const bool whole = std::abs(place - nearest) <= 4 * Limits::epsilon() * n;
  const Index rank = static_cast<Index>(whole ? nearest : std::ceil(place));
  return {std::clamp<Index>(rank - 1, 0, n - 1), std::clamp<Index>(rank - !whole, 0, n - 1)};
}

double select(std::span<double> values, Index rank) {
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

double midpoint(double a, double b) { return a == b ? a : a / 2 + b / 2; }

double middle(std::span<double> values, Index first, Index last) {
  const double lower = select(values, first);
  return first == last ? lower : midpoint(lower, std::ranges::min(values.subspan(last)));
}

}  // namespace

double percentile(std::span<double> values, double share) {
  if (values.empty()) return Limits::quiet_NaN();
  const auto [first, last] = ranks(std::ssize(values), share);
  return middle(values, first, last);
}

Bracket::Bracket(std::span<double> scattering, double share) : share_(share) {
  // Three standard errors of the rank to each side. A miss, once in some 400 times, costs only time.
  const double size = static_cast<double>(scattering.size());
  const double margin = 3 * std::sqrt(size * share * (1 - share)) + 3;
  const auto end = [&](double place) {
    return place < 0 || place >= size ? std::copysign(Limits::infinity(), place)
                                      : select(scattering, static_cast<Index>(place));
  };
  low_ = end(share * size - margin);
  high_ = end(share * size + margin);
}

void Bracket::add(std::span<const double> block) {
  const double low = low_, high = high_;
  double kept[Sample::kBlock];
  const auto [count, below] = kernels().sift(block.data(), std::ssize(block), low, high, kept);
  at_low_ += std::count(kept, kept + count, low);
  between_.insert(between_.end(), kept,
                  std::remove_if(kept, kept + count, [=](double value) { return value == low || value == high; }));
  n_ += std::ssize(block);
  below_ += below;
  within_ += count;
}

std::optional<double> Bracket::percentile() {
  if (!n_) return {};
  const auto [first, last] = ranks(n_, share_);
  if (first < below_ || last >= below_ + within_) return {};
  const Index start = below_ + at_low_, end = start + std::ssize(between_);
  if (first >= start && last < end) return middle(between_, first - start, last - start);
  const auto ranked = [&](Index rank) {
    return rank < start ? low_ : rank >= end ? high_ : select(between_, rank - start);
  };
  return midpoint(ranked(first), ranked(last));
}

}  // namespace betahat
