#include <bit>
#include <numeric>
#include <stdexcept>

#include "keys/encode.h"
#include "support/threads.h"

namespace betahat {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kRowsPerSlice = 1 << 14;

// A text with its first 16 bytes at hand. Most ids are no longer, and so are compared without a second read.
struct Text {
  std::uint64_t head[2];
  std::string_view whole;

  // The bytes up to `readable` may be read.
  Text(std::string_view text, const char* readable) : head{}, whole(text) {
    static constexpr unsigned char kOnesThenZeros[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                         255, 255, 255, 255, 255, 255, 255, 255};
    const std::size_t size = std::min<std::size_t>(text.size(), 16);
    if (readable - text.data() < 16) {
      std::copy_n(text.data(), size, reinterpret_cast<char*>(head));
      return;
    }
    for (int word = 0; word < 2; ++word)
      head[word] = word_at(text.data() + 8 * word) & word_at(kOnesThenZeros + 16 - size + 8 * word);
  }

  static std::uint64_t word_at(const void* place) {
    std::uint64_t word;
    std::memcpy(&word, place, 8);
    return word;
  }

  std::uint64_t hash() const {
    const std::uint64_t rest = whole.size() > 16 ? std::hash<std::string_view>{}(whole) : whole.size();
    const std::uint64_t mixed = (head[0] * 0x9e3779b97f4a7c15u + rest) ^ std::rotl(head[1] * 0xc2b2ae3d27d4eb4fu, 29);
    return (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93u;
  }
  bool operator==(const Text& other) const {
    return ((head[0] ^ other.head[0]) | (head[1] ^ other.head[1]) | (whole.size() ^ other.whole.size())) == 0 &&
           (whole.size() <= 16 || whole == other.whole);
  }
  bool operator<(const Text& other) const {
    for (int word = 0; word < 2; ++word)
      if (head[word] != other.head[word]) return __builtin_bswap64(head[word]) < __builtin_bswap64(other.head[word]);
    return whole < other.whole;
  }
};

// Of the characters that Python's str.isspace() and Arrow's trimming take for spaces.
bool is_blank(std::string_view text) {
  static constexpr std::string_view kSpaces[] = {
      " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
      "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
      "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};
  while (!text.empty() && !(text[0] > ' ' && text[0] < 127)) {
    const auto space = std::ranges::find_if(kSpaces, [&](std::string_view each) { return text.starts_with(each); });
    if (space == std::end(kSpaces)) break;
    text.remove_prefix(space->size());
  }
  return text.empty();
}

// Numbers texts in the order in which they first come.
class Dictionary {
 public:
  Code code_of(const Text& text) {
    Code& slot = slot_for(text);
    if (slot) return slot - 1;
    texts.push_back(text);
    slot = static_cast<Code>(texts.size());
    if (4 * std::ssize(texts) > slots_.size()) grow();
    return static_cast<Code>(texts.size() - 1);
  }

  std::vector<Text> texts;

 private:
  Code& slot_for(const Text& text) {
    Index at = static_cast<Index>(text.hash() >> shift_);
    while (slots_[at] && !(texts[slots_[at] - 1] == text)) at = (at + 1) & (slots_.size() - 1);
    return slots_[at];
  }
  void grow() {
    slots_ = Buffer<Code>::zeros(4 * slots_.size()), shift_ -= 2;
    for (std::size_t code = 0; code < texts.size(); ++code) slot_for(texts[code]) = static_cast<Code>(code + 1);
  }

  int shift_ = 64 - 10;
  Buffer<Code> slots_ = Buffer<Code>::zeros(1 << 10);  // a text's code plus 1, or 0 for none
};

template <class Offset>
void look_up(const TextChunk& source, Index first, Index last, Dictionary& dictionary, Code* out) {
  const TextChunk chunk = source;
  const char* readable = chunk.data.data() + chunk.data.size();
  for (Index i = first; i < last; ++i) {
    if (i % 65536 == 0) checkpoint();
    if (const Index bit = chunk.first_bit + i; chunk.valid && !(chunk.valid[bit / 8] >> bit % 8 & 1)) {
      out[i] = -1;
      continue;
    }
    Offset ends[2];
    std::memcpy(ends, chunk.offsets + i * sizeof(Offset), sizeof ends);
    const std::uint64_t start = ends[0], end = ends[1];
    if (start > end || end > chunk.data.size()) throw std::invalid_argument("a text lies outside its buffer");
    out[i] = dictionary.code_of(Text({chunk.data.data() + start, end - start}, readable));
  }
}

// Some of the rows, with a dictionary of their own.
struct TextSlice {
  Index first, last;
  Dictionary dictionary{};
  std::vector<Code> order{}, ranks{};  // ranks[code + 1] is the code among all the rows
  std::size_t next = 0;

  void read(std::span<const TextChunk> chunks, Code* codes) {
    Index start = 0;
    for (const TextChunk& chunk : chunks) {
      (chunk.large ? look_up<std::int64_t> : look_up<std::int32_t>)(chunk, std::max<Index>(first - start, 0),
                                                                    std::min(last - start, chunk.rows), dictionary,
                                                                    codes + start);
      start += chunk.rows;
    }
    const std::vector<Text>& texts = dictionary.texts;
    order.resize(texts.size()), ranks.resize(texts.size() + 1, -1);
    std::iota(order.begin(), order.end(), 0);
    if (!std::is_sorted(texts.begin(), texts.end()))
      std::stable_sort(order.begin(), order.end(), [&](Code a, Code b) { return texts[a] < texts[b]; });
  }
  const Text* least() const { return next < order.size() ? &dictionary.texts[order[next]] : nullptr; }
};

}  // namespace

TextEncoding encode_text(std::span<const TextChunk> chunks) {
  Index rows = 0;
  for (const TextChunk& chunk : chunks) rows += chunk.rows;
  TextEncoding result{Buffer<Code>(rows), {}};
  // Each slice may meet every level, so there are no more of them than repay their merging.
  const Index count = std::clamp<Index>((rows + kRowsPerSlice - 1) / kRowsPerSlice, 1, std::min(thread_count(), 8));
  std::vector<TextSlice> slices;
  for (Index s = 0; s < count; ++s) slices.push_back({rows * s / count, rows * (s + 1) / count});
  parallel_for(count, [&](Index s) { slices[s].read(chunks, result.codes.data()); });

  for (;;) {
    const Text* least = nullptr;
    for (const TextSlice& slice : slices)
      if (slice.least() && (!least || *slice.least() < *least)) least = slice.least();
    if (!least) break;
    const Code rank = is_blank(least->whole) ? -1 : static_cast<Code>(result.levels.size());
    if (rank >= 0) result.levels.push_back(least->whole);
    for (TextSlice& slice : slices)
      if (slice.least() && *slice.least() == *least) slice.ranks[slice.order[slice.next++] + 1] = rank;
  }

  std::vector<Code> signs(count);
  parallel_for(count, [&](Index s) {
    Code sign = 0, *codes = result.codes.data(), *ranks = slices[s].ranks.data() + 1;
    for (Index i = slices[s].first; i < slices[s].last; ++i) sign |= codes[i] = ranks[codes[i]];
    signs[s] = sign;
  });
  result.has_missing = std::ranges::min(signs) < 0;
  return result;
}

}  // namespace betahat
