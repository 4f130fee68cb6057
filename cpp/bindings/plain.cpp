// Calls on arrays that need none of the Python layer's care. Each gives None unless all its arrays are such.
#include <cmath>
#include <numeric>

#include "bindings/fit.h"
#include "sweeps/rows.h"

namespace betahat {
namespace {

// No subclass, such as a masked array.
std::optional<Type> plain_type(py::handle object, Index axes, Index rows) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return {};
  const auto array = py::reinterpret_borrow<py::array>(object);
  return array.ndim() == axes && (rows < 0 || array.shape()[0] == rows) ? readable_type(array) : std::nullopt;
}

// The first array sets the design's rows.
bool read_column(py::handle object, Design& design, Column& column) {
  const auto type = plain_type(object, 1, design.rows);
  const auto* array = py::detail::array_proxy(object.ptr());
  if (type) column = {array->data, array->strides[0], *type}, design.rows = array->dimensions[0];
  return type.has_value();
}

// The terms are the columns of `x`, which is a matrix or a tuple of columns, and then `y` unless it is null.
std::optional<Design> read_design(py::handle x, py::handle y, py::handle weights) {
  Design design;
  const auto matrix_type = plain_type(x, 2, -1);
  const auto* matrix = py::detail::array_proxy(x.ptr());
  design.rows = matrix_type ? matrix->dimensions[0] : -1;
  const Index cols = matrix_type ? matrix->dimensions[1] : PyTuple_Check(x.ptr()) ? PyTuple_GET_SIZE(x.ptr()) : 0;
  if (cols == 0 || cols >= kMaxColumns) return {};
  design.terms.resize(cols + bool(y));
  for (Index j = 0; j < cols; ++j) {
    if (matrix_type)
      design.terms[j].first = {matrix->data + j * matrix->strides[1], matrix->strides[0], *matrix_type};
    else if (!read_column(PyTuple_GET_ITEM(x.ptr(), j), design, design.terms[j].first))
      return {};
  }
  if (y && !read_column(y, design, design.terms[cols].first)) return {};
  if (design.rows > kMaxRows || (!weights.is_none() && !read_column(weights, design, design.weights))) return {};
  return design;
}

void find_roundoffs(Design& design) {
  for (Term& term : design.terms) term.roundoff = stored_roundoff(term.first, design.rows);
}

// The kernel leaves out a row of negative weight, which the Python layer refuses.
bool has_negative_weight(const Design& design) {
  for (Index i = 0; design.weights.data && i < design.rows; ++i)
    if (number(design.weights, i) < 0) return true;
  return false;
}

std::optional<Estimate> fit_arrays(py::handle x, py::handle y, py::handle weights, bool intercept, int kind,
                                   const py::tuple& clusters) {
  auto design = read_design(x, y, weights);
  if (!design) return {};
  for (const py::handle key : clusters) {
    const auto& held = key.cast<const HeldKey&>();
    if (held.codes.size() != design->rows) return {};
    design->clusters.push_back(held.key);
  }
  const Index outcome = std::ssize(design->terms);
  Model model{std::vector<Index>(outcome - !intercept), outcome};
  std::iota(model.regressors.begin(), model.regressors.end(), Index{!intercept});
  const Variance variance = variance_for(*design, kind, -1);
  return without_gil([&]() -> std::optional<Estimate> {
    find_roundoffs(*design);
    Estimate result = std::move(estimate({*design}, *design, {&model, 1}, variance)[0]);
    if (result.solution->rows < design->rows && has_negative_weight(*design)) return {};
    return result;
  });
}

std::optional<HeldDesign> array_design(py::handle x, py::handle y, py::handle weights) {
  auto design = read_design(x, y, weights);
  if (!design) return {};
  find_roundoffs(*design);
  return HeldDesign{std::move(*design), py::make_tuple(x, y, weights)};
}

// Also None where there is something to warn of.
py::object predict_arrays(py::handle x, py::handle coef, bool intercept) {
  const auto design = read_design(x, {}, py::none());
  Design shape;
  shape.rows = design ? std::ssize(design->terms) + intercept : 0;
  Column values;
  if (!design || !read_column(coef, shape, values)) return py::none();
  Matrix by_column(1, design->variables() + 1);
  for (Index j = 0; j < shape.rows; ++j)
    if (std::isnan(by_column[0][j + !intercept] = number(values, j))) return py::none();
  auto out = empty<double>({design->rows});
  double* place = out.mutable_data();
  const Basis basis = Basis::identity(design->variables());
  if (without_gil([&] { return combine_rows(*design, basis, by_column, place).infinity; })) return py::none();
  return py::object(std::move(out));
}

}  // namespace

void bind_plain(py::module_& module) {
  module.def("fit_arrays", fit_arrays);
  module.def("array_design", array_design);
  module.def("predict_arrays", predict_arrays);
}

}  // namespace betahat
