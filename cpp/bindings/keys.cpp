#include "bindings/design.h"
#include "keys/encode.h"

namespace betahat {

static py::tuple to_tuple(Encoding encoding) {
  return py::make_tuple(to_array(std::move(encoding.codes)), to_array(std::move(encoding.levels)),
                        encoding.has_missing);
}

void bind_keys(py::module_& module) {
  module.def("encode_numbers", [](const py::array& values, bool dates) {
    const Index rows = values.size();
    const Column column = column_of(values, rows);
    return to_tuple(without_gil([&] { return encode_numbers(column, rows, dates); }));
  });

  module.def("encode_whole", [](const py::array& values) -> py::object {
    const Index rows = values.size();
    const Column column = column_of(values, rows);
    auto encoding = without_gil([&] { return encode_whole(column, rows); });
    if (!encoding) return py::none();
    // These codes need no check, so the kernel's own key comes with them.
    const Array<Code> codes = to_array(std::move(encoding->codes));
    const Key key{codes.data(), encoding->levels.size(), !encoding->has_missing, encoding->is_sorted};
    return py::make_tuple(codes, to_array(std::move(encoding->levels)), encoding->has_missing, HeldKey{key, codes});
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
