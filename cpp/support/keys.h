#pragma once

#include <vector>

#include "support/column.h"

namespace betahat {

using Code = std::int32_t;  // a level's number, or -1 for none
using Row = std::uint32_t;  // a row's number within one table in memory
using Flag = std::uint8_t;

constexpr Index kMaxRows = INT32_MAX;

struct Key {
  const Code* codes = nullptr;
  Index levels = 0;
  bool is_complete = false;  // whether each row is known to have a level
  bool is_sorted = false;    // whether the codes are known never to fall
};

// The rows at each level, among those that `mask` keeps (all, if it is null).
Buffer<Index> count_levels(const Key& key, const Flag* mask, Index rows);

// Whether each level has such a row. It stops as soon as all do.
Buffer<Flag> present_levels(const Key& key, const Flag* mask, Index rows);

// Whether each row has a level to itself, and each level a row.
bool is_unique(const Key& key, Index rows);

// Whether each level's rows lie together. Rows with no level may lie anywhere.
bool is_grouped(const Key& key, Index rows);

// Level g has rows order[starts[g]] ... order[starts[g + 1] - 1], in the order in which they came.
struct Grouping {
  Buffer<Index> starts;
  Buffer<Row> order;  // empty when the rows are already in that order

  Index row(Index place) const { return order.empty() ? place : order[place]; }
};

// The first half of a counting sort: where each slice of the rows is to put its next row of each level.
struct Placement {
  Buffer<Index> starts;
  std::vector<Buffer<Row>> cursors;
  Index rows;

  Index slices() const { return std::ssize(cursors); }
  Index slice_start(Index slice) const { return rows * slice / slices(); }
};
Placement place_rows(const Key& key, Index rows);

// The bits of all the steps from one code to the next. It is negative if they fall, and at most 1 if they skip none.
Code steps_between(const Code* codes, Index rows);

// Whether the codes never fall, and none is missing.
bool is_ascending(const Key& key, Index rows);

// Where each level of such a key starts, and then the row count.
Buffer<Index> run_starts(const Key& key, Index rows);

// A stable counting sort of the rows. Those with no level are left out.
Grouping group_rows(const Key& key, Index rows);

// The same groups, with only the rows that `mask` keeps.
Grouping only_used(const Grouping& all, const Flag* mask);

}  // namespace betahat
