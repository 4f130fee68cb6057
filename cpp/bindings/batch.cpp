#include "batch/batch.h"

#include <cmath>
#include <numeric>

#include "batch/mean.h"
#include "bindings/fit.h"

namespace betahat {
namespace {

struct Request {
  bool intercept;
  int kind;
  Index lags, least_rows;
  bool residuals;
  py::object advance;  // None, or called with the progress since the last call
};

// Runs loop(task, stack) for `count` regressions, and returns the stack's arrays.
template <class Loop>
py::dict run(const Design& design, Index count, const Request& request, Loop&& loop) {
  const Index outcome = design.variables() - 1;
  require(outcome > 0 && !design.terms.back().is_factor() && !design.frequency, "the last term must be the outcome");
  std::vector<Index> regressors(outcome - !request.intercept);
  std::iota(regressors.begin(), regressors.end(), Index{!request.intercept});
  const Task task{model_for(design, regressors, outcome), variance_for(design, request.kind, request.lags),
                  request.least_rows};

  const Index k = task.k();
  auto coef = empty<double>({count, k}), se = empty<double>({count, k});
  auto resid_length = empty<double>({count}), total_length = empty<double>({count});
  auto resid = empty<double>({request.residuals ? design.rows : 0});
  auto n = empty<Code>({count}), df_resid = empty<Code>({count}), df = empty<Code>({count});
  auto status = empty<Flag>({count}), has_constant = empty<Flag>({count});
  Stack stack{k,
              coef.mutable_data(),
              se.mutable_data(),
              resid_length.mutable_data(),
              total_length.mutable_data(),
              n.mutable_data(),
              df_resid.mutable_data(),
              df.mutable_data(),
              status.mutable_data(),
              has_constant.mutable_data(),
              request.residuals ? resid.mutable_data() : nullptr};
  std::fill_n(resid.mutable_data(), resid.size(), NAN);
  {
    Poll poll([&] {
      check_signals();
      py::gil_scoped_acquire gil;
      if (!request.advance.is_none()) request.advance(stack.progress.exchange(0));
    });
    py::gil_scoped_release released;
    loop(task, stack);
  }
  py::dict found;
  set<"coef">(found, coef), set<"se">(found, se), set<"resid">(found, resid);
  set<"resid_length">(found, resid_length), set<"total_length">(found, total_length);
  set<"n">(found, n), set<"df_resid">(found, df_resid), set<"df">(found, df);
  set<"status">(found, status), set<"has_constant">(found, has_constant);
  set<"omitted">(found, stack.omitted.load()), set<"leverage_one">(found, stack.leverage_one.load());
  set<"repaired">(found, stack.repaired.load()), set<"saw_infinity">(found, stack.saw_infinity.load());
  return found;
}

}  // namespace

void bind_batch(py::module_& module) {
  py::class_<Request>(module, "Request").def(py::init<bool, int, Index, Index, bool, py::object>());

  module.def("fit_groups", [](const HeldDesign& held, const HeldKey& by, const Request& request) {
    require(by.codes.size() == held.design.rows, "the groups need a code for each row");
    return run(held.design, by.key.levels, request,
               [&](const Task& task, Stack& stack) { fit_groups(held.design, by.key, task, stack); });
  });

  module.def("fit_blocks", [](const HeldDesign& held, Index count, const Request& request) {
    const Index size = count > 0 ? held.design.rows / count : 0;
    require(count >= 0 && size * count == held.design.rows, "the blocks must be of one size");
    return run(held.design, count, request,
               [&](const Task& task, Stack& stack) { fit_blocks(held.design, size, count, task, stack); });
  });

  // The time line comes as a design's `times` and `time_order`.
  module.def("fit_windows", [](const HeldDesign& held, const HeldDesign& line, Index window, const Request& request) {
    require(line.design.rows == held.design.rows && window > 0, "the time line must have a place for each row");
    return run(held.design, held.design.rows, request, [&](const Task& task, Stack& stack) {
      fit_windows(held.design, timeline_of(line), window, task, stack);
    });
  });

  module.def("mean_coefficients", [](const Array<double>& coef, const Array<Index>& times, Index lags) {
    require(coef.ndim() == 2 && coef.shape(0) > 0 && lags >= 0 && lags <= 1 << 30, "bad coefficients or lags");
    const Index periods = coef.shape(0), k = coef.shape(1), *first = times.data();
    require(!lags || (times.size() == periods && std::is_sorted(first, first + periods)), "the times must ascend");
    const MeanCoefficients mean = without_gil([&] { return mean_coefficients(coef.data(), periods, k, first, lags); });
    return py::make_tuple(frozen_copy(mean.coef), frozen_copy(mean.se), copy_of(mean.spread), to_array(mean.vcov));
  });

  module.def("fit_outcomes", [](const HeldDesign& held, const py::array& outcomes, const Request& request) {
    const auto type = readable_type(outcomes);
    require(type && outcomes.ndim() == 2 && outcomes.shape(0) == held.design.rows && !request.residuals,
            "the outcomes must be a matrix of numbers with a row for each row");
    const Column first{static_cast<const char*>(outcomes.data()), outcomes.strides(0), *type};
    const Index stride = outcomes.strides(1), count = outcomes.shape(1);
    return run(held.design, count, request,
               [&](const Task& task, Stack& stack) { fit_outcomes(held.design, first, stride, count, task, stack); });
  });
}

}  // namespace betahat
