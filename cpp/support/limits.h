// The thresholds that decide a fit's route and rank, shared by single fits and by fits in vector lanes.
#pragma once

#include <limits>

namespace betahat {

constexpr double kLargestFinite = std::numeric_limits<double>::max();

// What the earlier columns leave of a column is a sum of terms. If their squared lengths add up to A times
// its own, cross-products give it with a relative error near A * 2^-53. Up to this A, that keeps 12 digits.
constexpr double kAmplificationLimit = 1024;

// A column is collinear if its remainder is within this many roundoffs of those terms' uncentred lengths.
constexpr double kRankRoundoffs = 16;

// Squared lengths in this range leave room for the fourth powers in a meat, even of residuals near roundoff.
constexpr double kSmallestSquares = 1e-60, kLargestSquares = 1e60;

// 1 - leverage is good to about 1e-12, so below this a row counts as fitted exactly.
constexpr double kLeverageSlack = 1e-10;

}  // namespace betahat
