// What the sweeps do with one panel: cross-products, residuals, leverage and scores.
#pragma once

#include "design/panel.h"
#include "sweeps/job.h"

namespace betahat {

// Adds the cross-products of a panel's first `width` dense slots and its sparse ones, with each row times
// factor[i] if there is one. The panel is scaled in place only if `expendable`.
class CrossProducts {
 public:
  explicit CrossProducts(Panel& panel) : panel_(panel) {}
  void add(Index width, const double* factor, bool expendable, double* out);
  // After the last panel.
  void finish(Index width, double* out) const;

 private:
  void add_sparse(PanelView dense, const double* factor, double* out);

  Panel& panel_;
  Buffer<double> scaled_, rows_, values_;
};

// The value of a sum of columns in each row of a panel.
class Combiner {
 public:
  Combiner(Panel& panel, const double* coef_by_column);
  double* evaluate();

 private:
  Panel& panel_;
  Buffer<double> coef_, values_;
};

// z' form z in each row of a panel, for a symmetric form over some columns.
class Quadratic {
 public:
  Quadratic(Panel& panel, const Matrix& form_by_slot, Index width);
  double* evaluate();

 private:
  Panel& panel_;
  const Matrix& form_;
  Index width_;
  Buffer<double> values_;
};

// The dense slots up to a model's last dense regressor.
Index dense_width(const Layout& layout, const std::vector<Index>& columns);
Matrix spread_to_slots(const Layout& layout, const std::vector<Index>& columns, const Matrix& by_column);
// The symmetric matrix over some columns, from a lower triangle by slot.
Matrix select_columns(const Layout& layout, const std::vector<Index>& columns, const double* by_slot);

}  // namespace betahat
