#include "design/reading.h"

#include <algorithm>
#include <cstdlib>

namespace betahat {

ReadAhead::ReadAhead(const Design& design, Index block) : design_(design) {
  ahead_.block = block;
  if (design.rows * std::ssize(design.terms) < 1 << 15) return;
  for (const Term& term : design.terms) {
    add(term.first);
    add(term.second);
    add(term.factor);
  }
  add(design.weights);
  add(Column{reinterpret_cast<const char*>(design.mask), 1, Type::u8});
  for (const Key& key : design.effects) add(key);
}

void ReadAhead::add(const Key& key) {
  if (!streams_.empty()) add(Column{reinterpret_cast<const char*>(key.codes), sizeof(Code), Type::i32});
}

void ReadAhead::add(const Column& column) {
  // A few columns of a wide row are left to the hardware: fetching whole rows would waste bandwidth.
  const Index widest = std::max<Index>(64, 3 * std::ssize(design_.terms) * item_size(column.type));
  if (!column.data || column.stride <= 0 || column.stride > widest) return;
  const auto in_same_rows = [&](const Lookahead::Stream& other) {
    return other.stride == column.stride && std::abs(column.data - other.data) < column.stride;
  };
  if (std::any_of(streams_.end() - std::min<Index>(16, std::ssize(streams_)), streams_.end(), in_same_rows)) return;
  streams_.push_back({column.data, column.stride});
  ahead_.streams = streams_.data();
  ahead_.stream = ahead_.count = std::ssize(streams_);
  row_bytes_ += column.stride;
}

void ReadAhead::aim(Index done, Index rows) {
  // A line is 64 bytes and the pace is for 1,024 cycles. One part in 16 more ends the fetching a little early.
  if (const Index passed = done - std::exchange(done_, done); ahead_.cycles && passed > 0 && passed <= rows)
    ahead_.pace = 17 * (bytes_passed_ += passed * row_bytes_) / ahead_.cycles;
  else
    bytes_passed_ = ahead_.cycles = 0;
  ahead_.limit = std::min(design_.rows, done + rows);
  if (ahead_.last > done && ahead_.last <= ahead_.limit) return;
  ahead_.last = done;
  ahead_.stream = ahead_.count;
  ahead_.at = ahead_.end;
}

void fetch_levels(const Code* codes, Index count, const double* table, Index levels, Index ld) {
  constexpr Index kCachedValues = 1 << 15, kWidest = 64;
  const auto is_near = [&](Index i) { return std::abs(Index{codes[i]} - codes[0]) <= count; };
  if (levels * ld <= kCachedValues || ld > kWidest || (is_near(count / 2) && is_near(count - 1))) return;
  for (Index i = 0; i < count; ++i)
    for (Index j = 0; j < ld; j += kPad) __builtin_prefetch(table + std::max(codes[i], 0) * ld + j);
}

}  // namespace betahat
