#include "sweeps/ordered.h"

#include "sweeps/parts.h"
#include "sweeps/products.h"

namespace betahat {
namespace {

// One fit's cluster meat. A cluster's scores are a dense row, which holds the dense slots and the dummies of the
// narrow factors, and a short list of the other dummies, however many of those there are.
class RunMeat {
 public:
  RunMeat(RowBlock& block, const ScoreColumns& fit, double* out)
      : block_(block),
        resid_(block, fit.residual.data()),
        width_(dense_width(block.layout(), fit.columns)),
        out_(out),
        place_(Buffer<Code>::zeros(block.layout().size + 1)),
        slots_(block.layout().size + 2),
        values_(Buffer<double>::zeros(block.layout().size + 2)) {
    for (Index s = 0; s < width_; ++s) row_slots_.push_back(s);
    for (const RowBlock::Sparse& factor : block.sparse()) {
      if (std::ssize(row_slots_) - width_ + factor.last_slot - factor.first_slot > kMostInRow) {
        listed_factors_.push_back({&factor, Buffer<Code>(block.capacity() + 1)});
        continue;
      }
      row_factors_.emplace_back(&factor, std::ssize(row_slots_) - factor.first_slot);
      for (Index s = factor.first_slot; s < factor.last_slot; ++s) row_slots_.push_back(s);
    }
    ld_ = padded(std::ssize(row_slots_));
    table_ = Buffer<double>::zeros((block.capacity() + 1) * ld_);
    among_row_ = Matrix(std::ssize(row_slots_), ld_);
    with_listed_ = Matrix(listed_factors_.empty() ? 0 : block.layout().size, ld_);
  }

  // Row i belongs to run runs[i]. Run 0 goes on from the last block, and run `closed` into the next.
  void add(const Code* runs, const Code* starts, Index closed) {
    const double* resid = resid_.evaluate();
    kernels().sum_by_level(block_.view(width_), resid, runs, table_.data(), ld_);
    for (const auto& [factor, shift] : row_factors_) {
      fetch(block_.ahead(), 2 * block_.rows());
      kernels().tabulate(runs, factor->slots, resid, factor->values, block_.count(), table_.data(), ld_, shift);
    }
    for (Listed& each : listed_factors_) {
      kernels().find_runs(each.factor->slots, block_.rows(), block_.rows(), each.changes.data());
      each.next = each.changes.data();
    }
    for (Index run = 0; run <= closed && !listed_factors_.empty(); ++run) {
      fetch(block_.ahead(), 50);
      if (starts[run] < starts[run + 1]) collect(resid, run, starts[run], starts[run + 1]);
      if (run < closed) close_list(run);
    }
    close_rows(closed);
  }

  void finish() {
    if (!listed_factors_.empty()) close_list(0);
    close_rows(1);
    const Index ld = block_.layout().ld();
    const auto add_at = [&](Index a, Index b, double value) { out_[std::max(a, b) * ld + std::min(a, b)] += value; };
    for (Index i = 0; i < std::ssize(row_slots_); ++i)
      for (Index j = 0; j <= i; ++j) add_at(row_slots_[i], row_slots_[j], among_row_[i][j]);
    for (const Listed& each : listed_factors_)
      for (Index s = each.factor->first_slot; s < each.factor->last_slot; ++s)
        for (Index j = 0; j < std::ssize(row_slots_); ++j) add_at(s, row_slots_[j], with_listed_[s][j]);
  }

 private:
  static constexpr Index kMostInRow = 40;  // dummies; past that, their products with each other are mostly zeros

  struct Listed {
    const RowBlock::Sparse* factor;
    Buffer<Code> changes;        // the block's rows at which its level changes
    const Code* next = nullptr;  // the first of those that is not yet passed
  };

  // place[slot] is the slot's position in the list, from 1; "no dummy" always goes to the unused position 0.
  void collect(const double* resid, Index run, Index first, Index last) {
    Code *place = place_.data() + 1, *slots = slots_.data(), listed = listed_;
    double* values = values_.data();
    const auto list = [&](Code slot, double value) {
      const Code fresh = (place[slot] == 0) & (slot >= 0);
      slots[listed + 1] = slot;
      listed += fresh;
      values[place[slot] += fresh * listed] += value;
    };
    for (auto& [factor, changes, next] : listed_factors_) {
      while (*next <= first) ++next;
      // A firm's rows often share one level, such as its industry. A plain dummy's score is then the constant's.
      if (*next < last)
        for (Index i = first; i < last; ++i) list(factor->slots[i], resid[i] * factor->values[i]);
      else if (run > 0 && width_ > 0 && factor->values == block_.slot(0))
        list(factor->slots[first], table_[run * ld_]);
      else
        list(factor->slots[first], kernels().dot(resid + first, factor->values + first, last - first));
    }
    listed_ = listed;
  }

  void close_list(Index run) {
    const Index ld = block_.layout().ld();
    const Code* slots = slots_.data() + 1;
    double* values = values_.data() + 1;
    kernels().scatter(table_.data() + run * ld_, 0, ld_, listed_, slots, values, with_listed_[0], ld_);
    if (!std::is_sorted(slots, slots + listed_)) sort_list();
    for (Code a = 0; a < listed_; ++a) {
      double* __restrict row = out_ + slots[a] * ld;
      const double value = values[a];
      for (Code b = 0; b <= a; ++b) row[slots[b]] += value * values[b];
      place_[slots[a] + 1] = 0;
    }
    std::fill_n(values, std::exchange(listed_, 0), 0.0);
  }

  void sort_list() {
    for (Code a = 2; a <= listed_; ++a)
      for (Code b = a; b > 1 && slots_[b] < slots_[b - 1]; --b) {
        std::swap(slots_[b], slots_[b - 1]);
        std::swap(values_[b], values_[b - 1]);
      }
  }

  void close_rows(Index closed) {
    if (!closed || !ld_) return;
    double* table = table_.data();
    kernels().gemm(among_row_.rows(), ld_, closed, {table, 1, ld_}, table, ld_, among_row_[0], ld_, true);
    std::copy_n(table + closed * ld_, ld_, table);
    std::fill_n(table + ld_, closed * ld_, 0.0);
  }

  RowBlock& block_;
  Combiner resid_;
  Index width_, ld_ = 0;
  double* out_;
  std::vector<Index> row_slots_;                                        // of each place in a cluster's row
  std::vector<std::pair<const RowBlock::Sparse*, Index>> row_factors_;  // each with the shift from its slots to places
  std::vector<Listed> listed_factors_;
  Buffer<double> table_;
  Matrix among_row_, with_listed_;
  Buffer<Code> place_, slots_;
  Buffer<double> values_;
  Code listed_ = 0;
};

}  // namespace

Buffer<double> cluster_runs(const Design& design, const Basis& basis, const Layout& layout, const Job& job,
                            Slice slice) {
  const Key& key = design.clusters[job.key];
  const Index each = kTallies + layout.size * layout.ld();
  Buffer<double> sums = zero_sums(each * std::ssize(job.fits));
  const Parts parts(slice, layout, sums.size(), key.codes);
  reduce(parts.count(), sums.data(), sums.size(), [&](Index part, double* out) {
    RowBlock block(design, basis, layout);
    block.read_ahead(key);
    std::vector<RunMeat> meats;
    for (const auto& fit : job.fits) meats.emplace_back(block, *fit, out + std::ssize(meats) * each + kTallies);
    Buffer<Code> runs(block.capacity() + kRunSlack), starts(block.capacity() + 2);
    Code current = -1;
    block.sweep(parts[part], [&] {
      const Index closed =
          kernels().number_runs(block.codes(key, -1), block.rows(), &current, starts.data(), runs.data());
      out[kRows] += closed;
      for (RunMeat& meat : meats) meat.add(runs.data(), starts.data(), closed);
    });
    for (RunMeat& meat : meats) meat.finish();
  });
  return sums;
}

MovingSums::MovingSums(Index width, Index lags, Index capacity, double* out, Index out_ld)
    : width_(width),
      lags_(lags),
      capacity_(capacity),
      out_(out),
      out_ld_(out_ld),
      rows_(2 * capacity * padded(width)),
      times_(2 * capacity) {}

void MovingSums::push(Index count, bool warm) {
  waiting_ += count;
  // Advancing begins with a sum of the rows held. Waiting for as many new ones keeps long lags linear in time.
  if (warm || waiting_ >= held_) advance(warm);
  const Index ld = padded(width_), total = held_ + waiting_, room = times_.size();
  if (total + capacity_ <= room) return;
  Buffer<double> rows(2 * room * ld);
  Buffer<Index> times(2 * room);
  std::copy_n(rows_.data(), total * ld, rows.data());
  std::copy_n(times_.data(), total, times.data());
  rows_ = std::move(rows);
  times_ = std::move(times);
}

void MovingSums::advance(bool warm) {
  const Index ld = padded(width_), total = held_ + std::exchange(waiting_, 0);
  if (total == held_) return;
  if (!warm) {
    if (sums_.size() < 3 * total * ld) sums_ = Buffer<double>(3 * times_.size() * ld);
    const Index written = kernels().moving_sums(rows_.data(), ld, times_.data(), held_, total, lags_, sums_.data());
    kernels().gemm(width_, ld, written, {sums_.data(), 1, ld}, sums_.data(), ld, out_, out_ld_, true);
  }
  const Index oldest =
      std::lower_bound(times_.begin(), times_.begin() + total, times_[total - 1] - lags_) - times_.begin();
  held_ = total - oldest;
  if (oldest == 0) return;
  std::memmove(rows_.data(), &rows_[oldest * ld], held_ * ld * sizeof(double));
  std::memmove(times_.data(), &times_[oldest], held_ * sizeof(Index));
}

// A last row of zeros, just out of reach, runs the window off the end.
void MovingSums::finish(bool is_last) {
  if (is_last && held_) {
    std::fill_n(rows(), padded(width_), 0.0);
    *times() = times()[-1] + lags_ + 1;
    ++waiting_;
  }
  advance(false);
}

Matrix moving_products(const double* rows, const Index* times, Index count, Index width, Index lags) {
  Matrix products(width, width);
  const Index block = std::min<Index>(count, 256);
  MovingSums window(width, lags, block, products[0], products.ld());
  for (Index first = 0; first < count; first += block) {
    checkpoint();
    const Index some = std::min(block, count - first);
    std::copy_n(rows + first * products.ld(), some * products.ld(), window.rows());
    std::copy_n(times + first, some, window.times());
    window.push(some);
  }
  window.finish(true);
  products.mirror();
  return products;
}

Buffer<double> moving_meat(const Design& design, const Basis& basis, const Layout& layout, const ScoreColumns& fit,
                           Index lags, Slice slice) {
  Buffer<double> sums = zero_sums(layout.size * layout.ld());
  const Index dense = dense_width(layout, fit.columns), width = layout.size > layout.dense ? layout.size : dense;
  if (!width) return sums;
  const Parts parts(slice, layout, sums.size() + lags * width);
  reduce(parts.count(), sums.data(), sums.size(), [&](Index part, double* out) {
    RowBlock block(design, basis, layout);
    Combiner combiner(block, fit.residual.data());
    MovingSums window(width, lags, block.capacity(), out, layout.ld());
    const Slice own = parts[part];
    Index place = std::max(slice.first, own.first - lags - 1);
    const auto add = [&] {
      const double* resid = combiner.evaluate();
      const Index count = block.count(), ld = padded(width);
      double* rows = window.rows();
      Index* times = window.times();
      if (width > dense) std::fill_n(rows, count * ld, 0.0);
      kernels().to_rows(block.view(dense), resid, rows, ld);
      for (const RowBlock::Sparse& factor : block.sparse())
        for (Index i = 0; i < count; ++i)
          if (factor.slots[i] >= 0) rows[i * ld + factor.slots[i]] = resid[i] * factor.values[i];
      for (Index i = 0; i < count; ++i) times[i] = design.times ? design.times[block.row(i)] : block.row(i);
      window.push(count, place < own.first);
      place += count;
    };
    block.sweep({place, own.first, own.order}, add);
    block.sweep(own, add);
    window.finish(part + 1 == parts.count());
  });
  return sums;
}

}  // namespace betahat
