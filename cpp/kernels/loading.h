// From the input's columns into a block. Each value is inspected on its way, while it is still in a register.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

void load(const Column& source, const RowRange& rows, double scale, double offset, double* out) {
  const Column column = source;
  visit(column.type, [&]<class T>(T) {
    const Index count = rows.count;
    if (rows.order) {
      for (Index i = 0; i < count; ++i) out[i] = element<T>(column, rows.order[i]) * scale - offset;
    } else if (column.stride == sizeof(T)) {
      const T* values = reinterpret_cast<const T*>(column.data) + rows.first;
      for (Index i = 0; i < count; ++i) out[i] = values[i] * scale - offset;
    } else {
      for (Index i = 0; i < count; ++i) out[i] = element<T>(column, rows.first + i) * scale - offset;
    }
  });
}

void load_codes(const Code* codes, const RowRange& range, Code lowest, Code offset, Code* out) {
  const RowRange rows = range;
  const auto moved = [=](Code code) { return code < lowest ? -1 : code + offset; };
  if (rows.order)
    for (Index i = 0; i < rows.count; ++i) out[i] = moved(codes[rows.order[i]]);
  else
    for (Index i = 0; i < rows.count; ++i) out[i] = moved(codes[rows.first + i]);
}

// Rotating before each addition makes the hash depend on where a value lies.
template <int Turn>
BETAHAT_INLINE Bits stir(Bits hash, Bits value) {
  return ((hash << Turn) | (hash >> (64 - Turn))) + value;
}

// These have no small ratios, by which a change in one term of a sum could undo a change in another.
constexpr std::uint64_t odd_key(Index number) {
  const std::uint64_t bits = (number + 99) * 0x9e3779b97f4a7c15u;
  return (bits ^ (bits >> 29)) | 1;
}

// What has passed of one column's even vectors, or of its odd ones. Apart, neither waits for the other.
struct Seen {
  Bits hash{};
  Vec sum{};  // which is not finite if any value is not

  BETAHAT_INLINE Vec see(Vec value) {
    // The rotation comes round after 64 steps, which only the narrowest vectors take in one block.
    if constexpr (kMostBlockRows > 64 * 2 * kLanes) hash += hash << 3;
    hash = stir<7>(hash, (Bits)value);
    sum += value;
    return value;
  }
};

// Sees a slot's rows from `first` on, drops those that are not finite, and returns the slot's hash. The slots' hashes
// add up, so that neither their order nor the way in which the input lies in memory changes the block's.
BETAHAT_INLINE Bits finish_slot(const BlockView& block, Index slot, Index first = 0, Seen even = {}, Seen odd = {}) {
  const double* values = block.data + slot * block.stride;
  for (; first + kLanes < block.rows; first += 2 * kLanes) {
    even.see(get(values + first));
    odd.see(get(values + first + kLanes));
  }
  if (first < block.rows) even.see(get(values + first));
  if (lanes_below<true>((even.sum + odd.sum) * 0, Vec{}) != (1u << kLanes) - 1)
    for (Index i = 0; i < block.rows; i += kLanes)
      put(block.data + i, get(values + i) * 0 == 0 ? get(block.data + i) : Vec{});
  const Bits own = stir<29>(even.hash + (even.hash << 3), odd.hash);
  return (own ^ (own >> 32)) * odd_key(slot);
}

// A strand's columns from j on. vectors_at(i, take) calls take(c, vector) for each, and row_at(i) points to a row.
template <int Cols, class VectorsAt, class RowAt>
BETAHAT_INLINE Bits load_vectors(const Strand& strand, Index j, Index count, const BlockView& block,
                                 VectorsAt&& vectors_at, RowAt&& row_at) {
  fetch(block.ahead, Cols * count / 4);
  const double *scale = strand.scale + j, *offset = strand.offset + j;
  const Index stride = block.stride, whole = count & -2 * kLanes;
  double* out = block.data + (strand.slot + j) * stride;
  Vec times[Cols], minus[Cols];
  Seen even[Cols], odd[Cols];
  BETAHAT_UNROLL
  for (int c = 0; c < Cols; ++c) {
    times[c] = splat(scale[c]);
    minus[c] = splat(-offset[c]);
  }
  const auto step = [&](Index i, Seen(&seen)[Cols]) __attribute__((always_inline)) {
    vectors_at(i, [&](int c, Vec value) __attribute__((always_inline)) {
      put(out + c * stride + i, seen[c].see(fused(value, times[c], minus[c])));
    });
  };
  for (Index i = 0; i < whole; i += 2 * kLanes) {
    step(i, even);
    step(i + kLanes, odd);
  }
  for (Index i = whole; i < count; ++i)
    for (int c = 0; c < Cols; ++c) out[c * stride + i] = row_at(i)[c] * scale[c] - offset[c];
  Bits hash{};
  BETAHAT_UNROLL
  for (int c = 0; c < Cols; ++c)
    hash += finish_slot(block, strand.slot + j + c, whole, {even[c].hash, even[c].sum}, {odd[c].hash, odd[c].sum});
  return hash;
}

__attribute__((noinline)) Bits load_adjacent(const Strand& strand, const RowRange& rows, const BlockView& view) {
  constexpr Index kLongRow = 72;
  const BlockView block = view;
  const Index step = strand.column.stride, count = rows.count;
  const Row* order = rows.order;
  Bits hash{};
  for (Index j = 0; j < strand.width; j += kHalf) {
    const char* start = strand.column.data + (order ? 0 : rows.first * step) + 8 * j;
    const auto in_line = [=](Index i) { return reinterpret_cast<const double*>(start + i * step); };
    // Long rows lie too far apart for the hardware to foresee the next strips.
    for (Index i = 0; strand.width >= kLongRow && j % 8 == 0 && i < count; ++i)
      __builtin_prefetch(in_line(order ? order[i] : i) + least(16, strand.width - 1 - j));
    with_count<kHalf>(strand.width - j, [&](auto cols) __attribute__((always_inline)) {
      const auto strip = [&](auto row_at) __attribute__((always_inline)) {
        const auto vectors_at = [=](Index i, auto&& take) __attribute__((always_inline)) {
          by_columns<cols.value>([&](int r) { return row_at(i + r); }, take);
        };
        hash += load_vectors<cols.value>(strand, j, count, block, vectors_at, row_at);
      };
      if (order)
        strip([=](Index i) { return in_line(order[i]); });
      else
        strip(in_line);
    });
  }
  return hash;
}

Inspection load_block(const Strand* strands, Index count, const RowRange& rows, const BlockView& view) {
  const BlockView block{view.data, view.stride, view.cols, view.rows, view.ahead};
  Bits hash{}, kept{};
  for (const Strand* strand = strands; strand < strands + count; ++strand) {
    const Column& column = strand->column;
    if (column.data && strand->width > 1) {
      hash += load_adjacent(*strand, rows, view);
    } else if (column.type == Type::f64 && column.stride == 8 && !rows.order) {
      const double* from = reinterpret_cast<const double*>(column.data) + rows.first;
      hash += load_vectors<1>(
          *strand, 0, rows.count, block, [=](Index i, auto&& take) { take(0, get(from + i)); },
          [=](Index i) { return from + i; });
    } else {
      fetch(block.ahead, strand->width * block.rows / 4);
      if (column.data) load(column, rows, *strand->scale, *strand->offset, block.data + strand->slot * block.stride);
      for (Index j = 0; j < strand->width; ++j) hash += finish_slot(block, strand->slot + j);
    }
  }
  for (Index i = 0; i < block.rows; i += kLanes) kept -= (Bits)(get(block.data + i) != 0);
  Inspection result{0, 0};
  for (int lane = 0; lane < kLanes; ++lane) {
    result.hash += hash[lane] * odd_key(~lane);
    result.kept += kept[lane];
  }
  return result;
}

}  // namespace
}  // namespace betahat
