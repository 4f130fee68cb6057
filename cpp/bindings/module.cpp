#include "bindings/arrays.h"
#include "kernels/kernels.h"

namespace betahat {
void bind_descriptive(py::module_& module);
void bind_columns(py::module_& module);
void bind_keys(py::module_& module);
void bind_design(py::module_& module);
void bind_fit(py::module_& module);
void bind_timeline(py::module_& module);
void bind_regression(py::module_& module);
void bind_two_stage(py::module_& module);
void bind_plain(py::module_& module);
void bind_variance(py::module_& module);
void bind_batch(py::module_& module);
void bind_group_means(py::module_& module);
void bind_stream(py::module_& module);
void bind_accumulator(py::module_& module);

static void use_instruction_set(const std::string& name) {
  std::string known;
  for (const Kernels* build : supported_kernels()) {
    if (name == build->name) return use_kernels(*build);
    known += std::string(known.empty() ? "" : ", ") + build->name;
  }
  throw py::value_error("BETAHAT_ISA is '" + name + "', but this CPU runs: " + known);
}

}  // namespace betahat

PYBIND11_MODULE(_core, module) {
  using namespace betahat;
  module.def("disable_nested_threads", disable_nested_threads);
  module.def("in_ranges", [](const py::function& work, Index count, Index grain) {
    require(count >= 0 && grain > 0, "ranges need a size");
    without_gil(
        [&] { parallel_ranges(count, grain, [&](Index first, Index last) { with_gil([&] { work(first, last); }); }); });
  });
  module.def("thread_count", thread_count);
  module.def("shared_seconds", shared_seconds);
  module.def("set_thread_count", set_thread_count);
  module.def("set_default_limit", set_default_limit);
  bind_descriptive(module);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* build : supported_kernels()) names.push_back(build->name);
    return names;
  });
  module.def("instruction_set", [] { return kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  if (const char* forced = std::getenv("BETAHAT_ISA"); forced && *forced) use_instruction_set(forced);
  bind_columns(module);
  bind_keys(module);
  bind_design(module);
  bind_timeline(module);
  bind_regression(module);
  bind_variance(module);
  bind_plain(module);
  bind_fit(module);
  bind_two_stage(module);
  bind_batch(module);
  bind_group_means(module);
  bind_stream(module);
  bind_accumulator(module);
}
