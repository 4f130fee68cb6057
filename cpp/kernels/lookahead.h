// Fetches the input's next rows while this block is worked on. One core reads about a cache line in 1.7 ns, and
// has room for some 70 in flight. Asking for more at once stalls it, and asking for none leaves memory idle. So each
// phase of a sweep says how long it is, and gets its share of the lines.
#pragma once

#include "support/buffer.h"

namespace betahat {

struct Lookahead {
  struct Stream {
    const char* data;
    Index stride;
  };
  const Stream* streams = nullptr;
  Index count = 0;
  Index block = 0;                       // the rows that are fetched from one stream before the next
  Index cycles = 0, pace = 128;          // the phases so far, and the lines to fetch in each 1,024 cycles
  Index first = 0, last = 0, limit = 0;  // the block under way, and the row to stop at
  Index stream = 0;
  std::uintptr_t at = 0, end = 0;
};

static inline void fetch_lines(Lookahead* ahead, Index lines) {
  std::uintptr_t at = ahead->at, end = ahead->end;
  for (;;) {
    for (; at < end && lines > 0; at += 64, --lines) __builtin_prefetch(reinterpret_cast<const char*>(at), 0, 2);
    if (at < end) break;
    if (ahead->stream == ahead->count) {
      if (ahead->last >= ahead->limit) break;
      ahead->stream = 0;
      ahead->first = ahead->last;
      ahead->last = ahead->first + ahead->block < ahead->limit ? ahead->first + ahead->block : ahead->limit;
    }
    const Lookahead::Stream& next = ahead->streams[ahead->stream++];
    const auto data = reinterpret_cast<std::uintptr_t>(next.data);
    at = (data + ahead->first * next.stride + 63) / 64 * 64;
    end = data + ahead->last * next.stride;
  }
  ahead->at = at;
  ahead->end = end;
}

// Before a phase of about so many cycles with the widest vectors. Only the phases' proportions matter.
static inline void fetch(Lookahead* ahead, Index cycles) {
  if (!ahead) return;
  ahead->cycles += cycles;
  fetch_lines(ahead, (cycles * ahead->pace >> 10) + 1);
}

}  // namespace betahat
