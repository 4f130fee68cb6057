#include "bindings/design.h"
#include "keys/encode.h"

namespace betahat {

static py::tuple to_tuple(Encoding encoding) {
  return py::make_tuple(to_array(std::move(encoding.codes)), to_array(std::move(encoding.levels)),
                        encoding.has_missing);
}

static py::object decoded(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Each chunk is Arrow's: its rows, the first of them in its buffers, and the buffers of validity, offsets and bytes.
using ArrowText = std::tuple<Index, Index, std::optional<py::buffer>, py::buffer, py::buffer>;

static py::tuple encode_arrow_text(const std::vector<ArrowText>& given, bool large) {
  std::vector<TextChunk> chunks;
  std::vector<py::buffer_info> held;
  const auto bytes_of = [&](const py::buffer& buffer) {
    const py::buffer_info& info = held.emplace_back(buffer.request());
    return std::string_view(static_cast<const char*>(info.ptr), info.size * info.itemsize);
  };
  const Index size = large ? 8 : 4;
  Index total = 0;
  for (const auto& [rows, first, validity, offsets, data] : given) {
    const std::string_view ends = bytes_of(offsets), valid = validity ? bytes_of(*validity) : std::string_view();
    require(rows >= 0 && first >= 0 && (total += rows) <= kMaxRows && std::ssize(ends) / size > first + rows &&
                (!validity || 8 * std::ssize(valid) >= first + rows),
            "a buffer is too short for its rows");
    chunks.push_back({rows, ends.data() + first * size, large, bytes_of(data),
                      reinterpret_cast<const std::uint8_t*>(valid.data()), first});
  }
  TextEncoding encoding = without_gil([&] { return encode_text(chunks); });
  auto levels = empty<py::object>({std::ssize(encoding.levels)});
  py::object* out = levels.mutable_data();
  for (const std::string_view text : encoding.levels) *out++ = decoded(text);
  return py::make_tuple(to_array(std::move(encoding.codes)), levels, encoding.has_missing);
}

void bind_keys(py::module_& module) {
  module.def("encode_text", encode_arrow_text);

  module.def("encode_whole", [](const py::array& values) -> py::object {
    const Index rows = values.size();
    const Column column = column_of(values, rows);
    auto encoding = without_gil([&] { return encode_whole(column, rows); });
    if (!encoding) return py::none();
    return to_tuple(std::move(*encoding));
  });

  module.def("encode_pairs", [](const HeldKey& left, const HeldKey& right) {
    const Index rows = left.codes.size();
    require(right.codes.size() == rows, "the keys must have the same rows");
    return to_tuple(without_gil([&] { return encode_pairs(left.key, right.key, rows); }));
  });

  module.def("count_levels", [](const Array<Code>& codes, Index levels, std::optional<Array<bool>> mask) {
    const Key key = key_of(codes, levels);
    const Index rows = codes.size();
    require(!mask || mask->size() == rows, "the mask must have one flag for each row");
    const Flag* flags = mask ? reinterpret_cast<const Flag*>(mask->data()) : nullptr;
    return to_array(without_gil([&] { return count_levels(key, flags, rows); }));
  });

  module.def("group_rows", [](const Array<Code>& codes, Index levels) {
    const Key key = key_of(codes, levels);
    const Index rows = codes.size();
    Grouping grouping = without_gil([&] { return group_rows(key, rows); });
    const bool in_order = grouping.order.empty() && grouping.starts[levels] == rows;
    return py::make_tuple(to_array(std::move(grouping.starts)),
                          in_order ? py::object(py::none()) : py::object(to_array(std::move(grouping.order))));
  });
}

}  // namespace betahat
