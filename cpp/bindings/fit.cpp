#include "bindings/fit.h"

#include <bit>

#include "regression/by_row.h"

namespace betahat {
namespace {

// The eigenvalues come from LAPACK, through a function that the Python layer hands over. It is never released.
py::handle repair_function;

std::optional<Matrix> repair(const Matrix& v, const Matrix& a) {
  py::gil_scoped_acquire gil;
  require(bool(repair_function), "set_repair() has not been called");
  const py::object repaired = repair_function(to_array(v), to_array(a));
  if (repaired.is_none()) return std::nullopt;
  return to_matrix(repaired.cast<Array<double>>());
}

// `stream(basis, job, size)` returns the job's result over all of the rows.
Source source_for(const Design& design, const py::object& stream) {
  if (stream.is_none()) return {design};
  return {design, nullptr, [&design, &stream](const Basis& basis, const Job& job) {
            const Index size = result_size(design, Layout(design, basis), job);
            py::gil_scoped_acquire gil;
            const auto sums = stream(std::make_shared<Basis>(basis), Job(job), size).cast<Array<double>>();
            require(sums.size() == size, "the stream's result has the wrong size");
            return Buffer<double>(sums.data(), size);
          }};
}

const Design& keys_for(const Design& design, const HeldDesign* keys, const py::object& stream, int kind) {
  const Design& all = keys ? keys->design : design;
  bool alike = all.effects.size() == design.effects.size();
  for (std::size_t e = 0; alike && e < all.effects.size(); ++e)
    alike = all.effects[e].levels == design.effects[e].levels;
  require(alike && (stream.is_none() || kind != Variance::kNeweyWest),
          "the keys or the variance do not suit the stream");
  return all;
}

}  // namespace

Variance variance_for(const Design& design, int kind, Index lags) {
  require(kind >= Variance::kIid && kind <= Variance::kDriscollKraay && lags <= 1 << 30, "no such variance");
  const Variance variance{static_cast<Variance::Kind>(kind), lags, repair};
  require(kind != Variance::kCluster || (!design.clusters.empty() && std::has_single_bit(design.clusters.size() + 1)),
          "clustering needs each key and each of their crossings");
  require(kind != Variance::kDriscollKraay || design.period_times, "Driscoll-Kraay needs periods");
  require(!variance.leverage_power() || design.effects.size() < 2, "leverage needs at most one effect");
  return variance;
}

Model model_for(const Design& design, std::vector<Index> regressors, Index outcome) {
  check_variables(design, regressors);
  check_variables(design, {outcome});
  Model model{std::move(regressors), outcome};
  require(outcome > 0, "the constant is no outcome");
  return model;
}

void bind_fit(py::module_& module) {
  using namespace py::literals;
  module.attr("MAX_COLUMNS") = kMaxColumns;
  py::class_<Job>(module, "Job");
  module.def("set_repair", [](py::function function) { repair_function = function.release(); });
  module.def(
      "fit",
      [](const HeldDesign& held, const std::vector<std::pair<std::vector<Index>, Index>>& specs, int kind, Index lags,
         const py::object& stream, const HeldDesign* keys) {
        std::vector<Model> models;
        for (const auto& [regressors, outcome] : specs) {
          models.push_back(model_for(held.design, regressors, outcome));
          require(models.back().has_intercept() == models[0].has_intercept(), "some models lack the constant");
        }
        require(!models.empty(), "there is no model to fit");
        const Variance variance = variance_for(held.design, kind, lags);
        const Design& all = keys_for(held.design, keys, stream, kind);
        const Source source = source_for(held.design, stream);
        return without_gil([&] { return estimate(source, all, models, variance); });
      },
      "design"_a, "models"_a, "kind"_a = 0, "lags"_a = -1, "stream"_a = py::none(), "keys"_a = py::none());
  module.def(
      "with_variance",
      [](const HeldDesign& held, const Estimate& earlier, int kind, Index lags, const py::object& stream,
         const HeldDesign* keys) {
        solved(earlier, held.design);
        const Variance variance = variance_for(held.design, kind, lags);
        const Design& all = keys_for(held.design, keys, stream, kind);
        const Source source = source_for(held.design, stream);
        return without_gil([&] { return with_variance(source, all, earlier, variance); });
      },
      "design"_a, "estimate"_a, "kind"_a, "lags"_a = -1, "stream"_a = py::none(), "keys"_a = py::none());

  module.def("held_out_errors",
             [](const HeldDesign& held, std::vector<Index> regressors, Index outcome, const HeldKey& folds) {
               const Design& design = held.design;
               const Model model = model_for(design, std::move(regressors), outcome);
               require(folds.codes.size() == design.rows, "each row needs a fold");
               for (Index i = 0; design.mask && i < design.rows; ++i)
                 require(design.mask[i] || folds.key.codes[i] < 0, "a row that is left out can have no fold");
               auto errors = empty<double>({design.rows});
               double* out = errors.mutable_data();
               return py::make_tuple(
                   errors, to_array(without_gil([&] { return held_out_errors(design, model, folds.key, out); })));
             });
}

}  // namespace betahat
