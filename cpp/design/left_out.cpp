#include "design/left_out.h"

#include <cmath>
#include <mutex>

#include "design/row_block.h"
#include "support/reduce.h"

namespace betahat {
namespace {

// A design with the same usable rows. Only floating-point columns can spoil a row, so it has no others.
Design probe_of(const Design& design) {
  Design probe;
  probe.rows = design.rows;
  probe.weights = design.weights;
  probe.mask = design.mask;
  for (const Term& term : design.terms) {
    if (!term.second.data && (!term.first.data || (term.first.type != Type::f64 && term.first.type != Type::f32)))
      continue;
    probe.terms.push_back(term);
    probe.terms.back().factor = {};
    probe.terms.back().width = 1;
  }
  return probe;
}

}  // namespace

void find_usable(const Design& design, Flag* used) {
  const Design probe = probe_of(design);
  const Basis basis = Basis::identity(probe.variables());
  const Layout layout(probe, basis);
  parallel_ranges(design.rows, kLightGrain / 2, [&](Index first, Index last) {
    RowBlock block(probe, basis, layout, RowBlock::kWeighted, 128);  // with nothing to sum, short blocks are quickest
    block.sweep({first, last}, [&] { block.mark(true, used); });
  });
}

Buffer<Flag> usable_levels(const Design& design, const Key& key) {
  const Design probe = probe_of(design);
  const Basis basis = Basis::identity(probe.variables());
  const Layout layout(probe, basis);
  RowBlock block(probe, basis, layout);
  auto seen = Buffer<Flag>::zeros(key.levels + 1);
  seen[0] = 1;  // for rows with no level
  // Only rows of levels that are still unseen are loaded, a few at a time.
  Row candidates[4 * kPad];
  for (Index row = 0, unseen = key.levels; row < design.rows && unseen;) {
    Index count = 0;
    for (; row < design.rows && count < std::ssize(candidates); ++row)
      if (!seen[key.codes[row] + 1]) candidates[count++] = static_cast<Row>(row);
    block.sweep({0, count, candidates}, [&] {
      for (Index i = 0; i < block.count(); ++i)
        if (block.slot(0)[i] != 0) unseen -= !std::exchange(seen[key.codes[block.row(i)] + 1], Flag{1});
    });
  }
  return {seen.data() + 1, key.levels};
}

std::vector<Index> count_reasons(const Flag* left_out, Index rows, std::span<const Column> columns, bool has_weights) {
  std::vector<Index> counts(columns.size());
  std::mutex adding;
  parallel_ranges(rows, kLightGrain, [&](Index first, Index last) {
    std::vector<Row> unexplained;
    for (const Flag* at = left_out + first; (at = static_cast<const Flag*>(std::memchr(at, 1, left_out + last - at)));)
      unexplained.push_back(static_cast<Row>(at++ - left_out));
    Buffer<double> values(std::ssize(unexplained));
    for (std::size_t c = 0; c < columns.size() && !unexplained.empty(); ++c) {
      const Index before = std::ssize(unexplained);
      kernels().load(columns[c], {0, before, unexplained.data()}, 1, 0, values.data());
      const bool is_weights = has_weights && c + 1 == columns.size(), is_codes = columns[c].type == Type::i32;
      Index after = 0;
      for (Index i = 0; i < before; ++i) {
        unexplained[after] = unexplained[i];
        after += std::isfinite(values[i]) && (is_weights ? values[i] != 0 : !is_codes || values[i] >= 0);
      }
      unexplained.resize(after);
      const std::lock_guard lock(adding);
      counts[c] += before - after;
    }
  });
  return counts;
}

}  // namespace betahat
