#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <numeric>

#include "kernels/kernels.h"
#include "keys/dictionary.h"
#include "keys/encode.h"
#include "support/marks.h"

namespace betahat {
namespace {

constexpr Index kBlock = 2048;  // rows whose codes stay in L1 from one loop to the next

Offsets joined(Offsets a, Offsets b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.missing || b.missing, a.fit && b.fit};
}

// From offsets between `low` and `high`, with kNoOffset for none, to the ranks of those that occur.
void rank_offsets(Encoding& result, Index origin, Code low, Code high) {
  const Index rows = result.codes.size();
  const Row span = static_cast<Row>(Index{high} - low + 1);
  const auto place = [=](Code offset) { return std::min(static_cast<Row>(offset) - static_cast<Row>(low), span); };
  const Code* offsets = result.codes.data();
  const Code steps = rows && !result.has_missing ? steps_between(offsets, rows) : -1;
  result.is_sorted = steps >= 0;
  const bool skips_none = result.is_sorted && steps <= 1;  // as a sorted block's ids may
  Buffer<Flag> seen = mark_places(span, skips_none ? 0 : rows, [=](Index i) { return place(offsets[i]); });
  if (skips_none) std::fill(&seen[place(offsets[0])], &seen[place(offsets[rows - 1])] + 1, 1);

  result.levels = Buffer<Index>(std::count(seen.begin(), seen.end() - 1, 1));
  Buffer<Code> rank(span + 1);
  for (Index at = 0, level = 0; at < span; ++at) {
    rank[at] = static_cast<Code>(level);
    if (seen[at]) result.levels[level++] = origin + low + at;
  }
  rank[span] = -1;
  const bool dense = result.levels.size() == span;
  if (dense && low == 0 && !result.has_missing) return;
  parallel_ranges(rows, kLightGrain, [&, codes = result.codes.data(), ranks = rank.data()](Index first, Index last) {
    if (dense) return kernels().load_codes(codes, {first, last - first, nullptr}, low, -low, codes + first);
    for (Index i = first; i < last; ++i) codes[i] = ranks[place(codes[i])];
  });
}

// A number, as bits in the same order, and a row that has it.
struct Number {
  std::uint64_t bits;
  Index row;

  template <class T>
  static std::uint64_t bits_of(T value) {
    constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
    if constexpr (std::is_floating_point_v<T>) {
      const auto raw = std::bit_cast<std::uint64_t>(value + 0.0);  // -0 is 0
      return raw & kSign ? ~raw : raw | kSign;
    } else {
      return static_cast<std::uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
    }
  }
  std::uint64_t hash() const { return mix(bits * 0x9e3779b97f4a7c15u); }
  bool operator==(const Number& other) const { return bits == other.bits; }
  bool operator<(const Number& other) const { return bits < other.bits; }
};

// For pairs too sparse for a table.
Encoding sort_pairs(const Key& left, const Key& right, Index rows) {
  const Grouping groups = group_rows(left, rows);
  // Within each level of the left key, its rows are sorted as (right + 1) * 2^32 + row.
  Buffer<std::uint64_t> sorted(groups.starts[left.levels]);
  const auto each_pair = [&](Index g, auto&& visit) {
    std::uint64_t previous = 0;
    for (Index at = groups.starts[g]; at < groups.starts[g + 1]; ++at)
      if (const std::uint64_t level = sorted[at] >> 32)
        visit(static_cast<Row>(sorted[at]), static_cast<Index>(level) - 1, std::exchange(previous, level) != level);
  };
  const Index grain = left.levels / (rows / kLightGrain + 1) + 1;
  auto firsts = Buffer<Index>::zeros(left.levels + 1);
  parallel_ranges(left.levels, grain, [&](Index first, Index last) {
    for (Index at = groups.starts[first]; at < groups.starts[last]; ++at)
      sorted[at] = static_cast<std::uint64_t>(right.codes[groups.row(at)] + 1) << 32 | groups.row(at);
    for (Index g = first; g < last; ++g) {
      std::sort(sorted.data() + groups.starts[g], sorted.data() + groups.starts[g + 1]);
      each_pair(g, [&](Row, Index, bool fresh) { firsts[g + 1] += fresh; });
    }
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());

  Encoding result{Buffer<Code>(rows), Buffer<Index>(firsts[left.levels])};
  std::fill(result.codes.begin(), result.codes.end(), -1);
  parallel_ranges(left.levels, grain, [&](Index first, Index last) {
    for (Index g = first, code = firsts[first] - 1; g < last; ++g)
      each_pair(g, [&](Row row, Index level, bool fresh) {
        result.levels[code += fresh] = g * right.levels + level;
        result.codes[row] = static_cast<Code>(code);
      });
  });
  result.has_missing = std::find(result.codes.begin(), result.codes.end(), -1) != result.codes.end();
  return result;
}

}  // namespace

// The column is read once, so another thread that writes to it can spoil the codes but not their range.
std::optional<Encoding> encode_whole(const Column& column, Index rows) {
  Index known = 0;
  while (known < rows && std::isnan(number(column, known))) ++known;
  if (known == rows) return std::nullopt;
  auto origin = visit(column.type, [&]<class T>(T) -> std::optional<Index> {
    const T value = element<T>(column, known);
    if (!(std::fabs(static_cast<double>(value)) < 0x1p61)) return std::nullopt;
    return static_cast<Index>(value);
  });
  if (!origin) return std::nullopt;

  Encoding result{Buffer<Code>(rows), {}};
  // The least of the first rows is often the least of all, and then the offsets are the codes already.
  const Offsets head = kernels().offsets(column, known, std::min(kBlock, rows - known), *origin, result.codes.data());
  if (!head.fit) return std::nullopt;
  *origin += std::min(head.low, 0);
  Offsets whole{0, 0, false, true};
  std::mutex mutex;
  parallel_ranges(rows, kLightGrain, [&](Index first, Index last) {
    Offsets own{0, 0, false, true};
    for (; first < last && own.fit; first += kBlock)
      own =
          joined(own, kernels().offsets(column, first, std::min(kBlock, last - first), *origin, &result.codes[first]));
    const std::lock_guard lock(mutex);
    whole = joined(whole, own);
  });
  if (!whole.fit || Index{whole.high} - whole.low >= 8 * rows + 65536) return std::nullopt;
  result.has_missing = whole.missing;
  rank_offsets(result, *origin, whole.low, whole.high);
  return result;
}

Encoding encode_numbers(const Column& source, Index rows, bool dates) {
  Encoding result{Buffer<Code>(rows), {}};
  std::vector<Index> levels;
  const auto read = [=, column = source](Index first, Index count, Number* batch, Code* out) {
    visit(column.type, [&]<class T>(T) {
      for (Index i = 0; i < count; ++i) {
        const T value = element<T>(column, first + i);
        batch[i] = {Number::bits_of(value), first + i};
        out[i] = -(value != value || (dates && batch[i].bits == 0));
      }
    });
  };
  result.has_missing = encode_by_hash<Number>(result.codes, read, [&](const Number& level) {
    levels.push_back(level.row);
    return true;
  });
  result.levels = {levels.data(), std::ssize(levels)};
  return result;
}

Encoding encode_pairs(const Key& left, const Key& right, Index rows) {
  const Index span = left.levels * right.levels;
  if (span == 0 || span > std::min<Index>(8 * rows, kFarthestOffset)) return sort_pairs(left, right, rows);
  Encoding result{Buffer<Code>(rows), {}};
  std::atomic<bool> missing{false};
  parallel_ranges(rows, kLightGrain, [&, out = result.codes.data()](Index first, Index last) {
    const Code *a = left.codes, *b = right.codes, width = static_cast<Code>(right.levels);
    Code signs = 0;
    for (Index i = first; i < last; ++i) {
      signs |= a[i] | b[i];
      out[i] = (a[i] | b[i]) < 0 ? kNoOffset : a[i] * width + b[i];
    }
    if (signs < 0) missing = true;
  });
  result.has_missing = missing;
  rank_offsets(result, 0, 0, static_cast<Code>(span - 1));
  return result;
}

}  // namespace betahat
