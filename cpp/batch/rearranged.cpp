#include "batch/rearranged.h"

#include <algorithm>

#include "support/counts.h"

namespace betahat {
namespace {

template <class Whole, class OnColumn, class OnKey>
void each_view(Whole& design, OnColumn&& on_column, OnKey&& on_key) {
  for (auto& term : design.terms) {
    if (term.first.data) on_column(term.first);
    if (term.second.data) on_column(term.second);
    if (term.factor.codes) on_key(term.factor);
  }
  if (design.weights.data) on_column(design.weights);
  for (auto& slopes : design.slopes)
    for (auto& column : slopes.columns) on_column(column);
  for (auto& key : design.effects) on_key(key);
  for (auto& key : design.clusters) on_key(key);
}

template <class T>
void move_rows(const T* from, T* to, const Row* rows, const Row* places, Index count) {
  for (Index i = 0; i < count; ++i) to[places[i]] = from[rows[i]];
}

bool is_like(const Column& a, const Column& b) { return a.type == b.type && a.stride == b.stride; }

// Reading and writing share one loop, so that each goes on while the other waits for memory.
template <class T, int Cols>
void move_numbers(const Column* columns, const Row* rows, const Row* places, Index count, double* out, Index width,
                  Lookahead* ahead) {
  constexpr Index kAhead = 64;
  const char* from[Cols];
  for (int c = 0; c < Cols; ++c) from[c] = columns[c].data;
  const Index stride = columns->stride;
  const auto fetch_place = [=](Index i) { __builtin_prefetch(out + places[i] * width + Cols - 1, 1); };
  for (Index i = 0; i < std::min(kAhead, count); ++i) fetch_place(i);
  for (Index i = 0; i < count; ++i) {
    if (i + kAhead < count) fetch_place(i + kAhead);
    if (i % 16 == 0) fetch(ahead, 32 * Cols);
    double values[Cols];
    for (int c = 0; c < Cols; ++c)
      values[c] = static_cast<double>(*reinterpret_cast<const T*>(from[c] + rows[i] * stride));
    std::memcpy(out + places[i] * width, values, sizeof values);
  }
}

template <class Size>
Index row_bytes(const Design& design, Size&& size) {
  Index bytes = (design.mask ? 1 : 0) + (design.times ? 8 : 0);
  each_view(design, [&](const Column& column) { bytes += size(column); }, [&](const Key&) { bytes += sizeof(Code); });
  return bytes;
}

}  // namespace

Design slice_of(const Design& design, Index first, Index last) {
  Design slice = design;
  slice.rows = last - first;
  if (slice.rows == design.rows) return slice;
  each_view(
      slice, [&](Column& column) { column.data += first * column.stride; }, [&](Key& key) { key.codes += first; });
  if (slice.mask) slice.mask += first;
  if (slice.times) slice.times += first;
  slice.time_order = nullptr;
  return slice;
}

Index Rearranged::source_bytes_per_row(const Design& source) {
  return row_bytes(source, [](const Column& column) { return item_size(column.type); });
}

Index Rearranged::bytes_per_row(const Design& source) {
  return row_bytes(source, [](const Column&) { return Index{sizeof(double)}; });
}

Rearranged::Rearranged(const Design& source, Index capacity, bool traced) : source_(source), design_(source) {
  design_.rows = capacity;
  design_.time_order = nullptr;
  each_view(
      source, [&](const Column& column) { columns_.push_back(column); },
      [&](const Key& key) { keys_.push_back(key.codes); });
  const Index width = std::ssize(columns_);
  numbers_ = Buffer<double>(capacity * width);
  codes_ = Buffer<Code>(capacity * std::ssize(keys_));
  Index next_column = 0, next_key = 0;
  each_view(
      design_,
      [&](Column& column) { column = {reinterpret_cast<const char*>(&numbers_[next_column++]), 8 * width, Type::f64}; },
      [&](Key& key) { key = {&codes_[capacity * next_key++], key.levels, key.is_complete}; });
  if (source.mask) design_.mask = (mask_ = Buffer<Flag>(capacity)).data();
  if (source.times) design_.times = (times_ = Buffer<Index>(capacity)).data();
  if (traced) origins_ = Buffer<Row>(capacity);
}

void Rearranged::copy(const Row* rows, const Row* places, Index count, Lookahead* ahead) {
  const Index width = std::ssize(columns_);
  for (Index first = 0, cols; first < width; first += cols) {
    for (cols = 1; cols < kPad && first + cols < width && is_like(columns_[first + cols], columns_[first]);) ++cols;
    visit(columns_[first].type, [&]<class T>(T) {
      with_count<kPad>(cols, [&](auto some) {
        move_numbers<T, some.value>(&columns_[first], rows, places, count, &numbers_[first], width, ahead);
      });
    });
  }
  for (Index key = 0; key < std::ssize(keys_); ++key)
    move_rows(keys_[key], &codes_[key * design_.rows], rows, places, count);
  if (source_.mask) move_rows(source_.mask, mask_.data(), rows, places, count);
  if (source_.times) move_rows(source_.times, times_.data(), rows, places, count);
  for (Index i = 0; !origins_.empty() && i < count; ++i) origins_[places[i]] = rows[i];
}

}  // namespace betahat
