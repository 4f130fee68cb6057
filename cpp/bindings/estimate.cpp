// What Python can read of an Estimate.
#include <cmath>

#include "bindings/fit.h"
#include "regression/by_row.h"
#include "sweeps/rows.h"

namespace betahat {
namespace {

// The coefficients, their errors and t's degrees of freedom; None if there is anything to tell the user.
py::object headline(const Estimate& estimate) {
  const Solution& solution = *estimate.solution;
  if (estimate.status() != kOk || solution.rank < solution.coef.size() || solution.saw_infinity ||
      estimate.covariance.leverage_one || estimate.covariance.repaired)
    return py::none();
  return py::make_tuple(frozen_copy(solution.coef), frozen_copy(estimate.covariance.se), estimate.covariance.df);
}

py::tuple faults(const Estimate& estimate) {
  return py::make_tuple(static_cast<int>(estimate.status()), estimate.covariance.leverage_one,
                        estimate.covariance.repaired);
}

// In the order of Result's fields.
py::tuple numbers(const Estimate& estimate) {
  const Solution& s = solved(estimate);
  const Covariance& c = estimate.covariance;
  const Index k = s.coef.size();
  const auto by_regressor = [&](auto&& value) {
    auto array = empty<double>({k});
    for (Index j = 0; j < k; ++j) array.mutable_data()[j] = value(j);
    return array;
  };
  const auto times_bread = [&](const Buffer<double>& products) {
    return by_regressor([&](Index j) { return kernels().dot(s.fit->bread[j], products.data(), k); });
  };
  const auto n = py::reinterpret_steal<py::object>(PyLong_FromDouble(std::round(s.n)));
  return py::make_tuple(frozen_copy(s.coef), frozen_copy(c.se), n, s.rank, c.df, s.has_constant, s.resid_length,
                        s.total_length, s.within_length,
                        by_regressor([&](Index j) { return s.basis->scale[s.fit->columns[j]]; }), s.outcome_scale(),
                        to_array(to_variables(s)), to_array(c.matrix), to_array(s.fit->bread, s.weight_unit),
                        times_bread(s.with_outcome), times_bread(s.with_constant), c.lags, estimate.absorbed.levels);
}

py::list effect_counts(const Estimate& estimate) {
  const Absorbed& absorbed = estimate.absorbed;
  py::list counts;
  for (std::size_t e = 0; e < absorbed.present.size(); ++e)
    counts.append(py::make_tuple(absorbed.present[e], absorbed.counted[e], bool(absorbed.nested[e])));
  return counts;
}

// The residual's combination of one effect's table. The first effect also takes the constant.
py::array_t<double> effect_values(const Estimate& estimate, Index effect, Index levels) {
  const Solution& solution = solved(estimate);
  const Layout& layout = *solution.layout;
  require(effect >= 0 && effect < std::ssize(layout.effect_start) && levels >= 0 &&
              layout.effect_start[effect] + levels <= layout.level_rows,
          "the fit has no such effect");
  const Index ld = padded(layout.dense);
  auto coef = Buffer<double>::zeros(ld);
  for (Index c = 0; c < layout.column_slot.size(); ++c)
    if (layout.column_slot[c] >= 0) coef[layout.column_slot[c]] = solution.fit->residual[c] / solution.outcome_scale();
  Buffer<double> values(levels);
  for (Index level = 0; level < levels; ++level)
    values[level] =
        kernels().dot(&(*solution.basis->effects)[(layout.effect_start[effect] + level) * ld], coef.data(), ld) +
        (effect ? 0 : solution.level);
  return to_array(std::move(values));
}

py::object residuals_of(const Estimate& estimate, const HeldDesign& held, double unit) {
  const Solution& solution = solved(estimate, held.design);
  auto out = empty<double>({held.design.rows});
  double* values = out.mutable_data();
  if (!without_gil([&] { return checked_residuals(held.design, solution, unit, values); })) return py::none();
  return py::object(std::move(out));
}

py::array_t<double> leverage_of(const Estimate& estimate, const HeldDesign& held) {
  const Solution& solution = solved(estimate, held.design);
  auto out = empty<double>({held.design.rows});
  double* values = out.mutable_data();
  without_gil([&] { leverage(held.design, solution, values); });
  return frozen(std::move(out));
}

bool matches(const Estimate& estimate, const HeldDesign& held) {
  const Solution& solution = solved(estimate, held.design);
  return without_gil([&] { return checksum(held.design, *solution.basis) == solution.checksum; });
}

}  // namespace

const Solution& solved(const Estimate& estimate) {
  require(estimate.solution->status == kOk, "the fit has no solution");
  return *estimate.solution;
}

const Solution& solved(const Estimate& estimate, const Design& design) {
  check_basis(design, *solved(estimate).basis);
  return *estimate.solution;
}

void bind_estimate(py::module_& module) {
  py::class_<Estimate>(module, "Estimate")
      .def("headline", headline)
      .def("faults", faults)
      .def("numbers", numbers)
      .def("effect_counts", effect_counts)
      .def("effect_values", effect_values)
      .def("residuals", residuals_of)
      .def("leverage", leverage_of)
      .def("matches", matches)
      .def_property_readonly("status", [](const Estimate& e) { return static_cast<int>(e.status()); })
      .def_property_readonly("saw_infinity", [](const Estimate& e) { return e.solution->saw_infinity; })
      .def_property_readonly("n", [](const Estimate& e) { return e.solution->n; })
      .def_property_readonly("rows", [](const Estimate& e) { return e.solution->rows; })
      .def_property_readonly("clusters", [](const Estimate& e) { return e.covariance.clusters; })
      .def_property_readonly("k", [](const Estimate& e) { return e.solution->k; })
      .def_property_readonly("coef", [](const Estimate& e) { return frozen_copy(solved(e).coef); })
      .def_property_readonly("se", [](const Estimate& e) { return frozen_copy(e.covariance.se); })
      .def_property_readonly("df", [](const Estimate& e) { return e.covariance.df; })
      .def_property_readonly("rank", [](const Estimate& e) { return solved(e).rank; })
      .def_property_readonly("resid_length", [](const Estimate& e) { return solved(e).resid_length; })
      .def_property_readonly("total_length", [](const Estimate& e) { return solved(e).total_length; })
      .def_property_readonly("within_length", [](const Estimate& e) { return solved(e).within_length; })
      .def_property_readonly("outcome_scale", [](const Estimate& e) { return solved(e).outcome_scale(); })
      .def_property_readonly("outcome_size", [](const Estimate& e) { return solved(e).outcome_size; })
      .def_property_readonly("basis", [](const Estimate& e) { return std::const_pointer_cast<Basis>(solved(e).basis); })
      .def_property_readonly("residual", [](const Estimate& e) { return frozen_copy(solved(e).fit->residual); });
}

}  // namespace betahat
