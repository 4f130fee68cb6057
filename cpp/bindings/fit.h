#pragma once

#include "bindings/design.h"
#include "regression/estimate.h"

namespace betahat {

constexpr Index kMaxColumns = 10000;

// The estimate's solution, if it has one, and if that suits the design.
const Solution& solved(const Estimate& estimate);
const Solution& solved(const Estimate& estimate, const Design& design);

// A variance by its number in Variance::Kind, checked against what the design holds.
Variance variance_for(const Design& design, int kind, Index lags);

Model model_for(const Design& design, std::vector<Index> regressors, Index outcome);

}  // namespace betahat
