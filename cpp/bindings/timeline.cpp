#include "keys/timeline.h"

#include "bindings/design.h"

namespace betahat {

// A line comes as a design's `times` and `time_order`, which have been checked against its rows.
void bind_timeline(py::module_& module) {
  module.def("place_in_time", [](const HeldKey* entity, const HeldKey& periods, const Array<Index>& steps,
                                 Index stride) {
    const Index rows = periods.codes.size();
    require(steps.size() == periods.key.levels && (!entity || entity->codes.size() == rows), "the keys' sizes differ");
    Buffer<Index> times;
    const Index least = without_gil([&] {
      times = place_in_time(entity ? entity->key : Key{}, periods.key, steps.data(), stride, rows);
      return least_step({times.data(), nullptr}, rows);
    });
    return py::make_tuple(to_array(std::move(times)), least);
  });
  module.def("least_step", [](const HeldDesign& line) {
    require(line.design.times, "the line needs times");
    return without_gil([&] { return least_step(timeline_of(line), line.design.rows); });
  });
  module.def("earlier_rows", [](const HeldDesign& line, Index back) {
    require(line.design.times, "the line needs times");
    return to_array(without_gil([&] { return earlier_rows(timeline_of(line), line.design.rows, back); }));
  });
  module.def("take_rows", [](const py::array& values, const Array<Code>& sources, double absent) {
    const Column column = column_of(values, values.size());
    const Key key = key_of(sources, values.size());
    const Index rows = sources.size();
    return to_array(without_gil([&] { return take_rows(column, key, rows, absent); }));
  });
}

}  // namespace betahat
