// The rows used, in groups of the largest effect. Taking that effect out by its group means leaves, for the
// other effects' dummies D, the Schur complement S = D'WD - sum over groups of c c' / mass, with c = D'w.
// Each of the largest effect's orthogonal slopes q takes off one more such sum, with c = D'Wq.
#pragma once

#include "design/basis.h"
#include "linalg/sparse.h"
#include "support/reduce.h"

namespace betahat {

class EffectGroups {
 public:
  // The design's mask must hold exactly the rows used.
  EffectGroups(const Design& design, const SlopeColumns& slopes);

  Index count() const { return starts_.size() - 1; }
  Index components() const { return std::ssize(components_); }
  Index rows() const { return starts_[count()]; }
  // The other effects' levels, numbered as in a table by level, and a spare one for the rows left out.
  Index levels() const { return spare_ + 1; }
  bool has_others() const { return others_ > 0; }
  double weight_span() const;  // the largest weight in use over the smallest
  const Buffer<double>& inverse_mass(Index component = 0) const { return components_[component].inverse_mass; }

  void multiply(const Matrix& x, Matrix& out) const;                  // out = S x
  void subtract_means(const double* means, Matrix& right) const;      // right -= D'W means
  void subtract_effects(const Matrix& effects, double* means) const;  // means -= group means of D effects

  // Whether most rows have their group's usual levels, hubs aside, so that S is quickly formed. A sample tells.
  bool has_few_movers() const;
  // S itself; nothing, if it would have many more entries than there are rows.
  std::optional<SparseMatrix> complement() const;

 private:
  // The largest effect's level, and then each of its slopes.
  struct Component {
    Buffer<double> weights;       // each row's, times its value of the slope; empty if all are 1
    Buffer<double> inverse_mass;  // zero where the group has no such coefficient
  };

  double weight(Index i, Index component = 0) const {
    return components_[component].weights.empty() ? 1 : components_[component].weights[i];
  }
  double value(Index entry) const { return values_.empty() ? 1 : values_[entry]; }
  void read_slopes(const Design& design, const std::vector<OrthogonalSlopes>& slopes, const Grouping& grouping);
  template <class Body>
  void in_parts(double* sums, Index size, Body&& body) const;
  void pass(const double* x, double* y, double* means, Index width) const;
  void choose_hubs(const Design& design);
  Matrix hub_block() const;
  class LevelSums;
  struct Movers;
  Code usual_level(Index group, Index entry, Index& unusual) const;
  void add_row(LevelSums& sums, Index i, const Code* usual, double factor) const;
  Movers find_movers(Index first, Index last, Code* usual_levels) const;
  std::optional<SparseMatrix> other_rows() const;

  Index others_ = 0;        // the entries of D in each row
  Index widest_entry_ = 0;  // of those, the one whose effect has the most levels
  Index most_levels_ = 0;
  Code spare_ = 0;
  // Levels of effects so small, such as years, that nearly every pair of them meets. They get a dense block.
  Code hubs_ = 0;
  Buffer<Code> hub_of_level_;                       // hubs_ for any other level
  std::vector<Index> hub_entries_, other_entries_;  // of a row of D
  Buffer<Index> starts_;
  Buffer<Code> levels_;
  Buffer<double> values_;  // of those entries, unless all are 1
  std::vector<Component> components_;
};

template <class Body>
void EffectGroups::in_parts(double* sums, Index size, Body&& body) const {
  const Index parts = part_count(rows() * 8, size);
  const auto cut = [&](Index part) {
    return part == parts ? count()
                         : std::lower_bound(starts_.begin(), starts_.end(), rows() * part / parts) - starts_.begin();
  };
  reduce(parts, sums, size, [&](Index part, double* out) { body(cut(part), cut(part + 1), out); });
}

}  // namespace betahat
