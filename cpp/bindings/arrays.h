// Between NumPy's arrays and the core's views and buffers.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <vector>

#include "bindings/gil.h"
#include "kernels/kernels.h"
#include "support/reduce.h"

namespace betahat {

namespace py = pybind11;

constexpr int kAligned = 0x0100;  // NumPy's flag NPY_ARRAY_ALIGNED

// Copied unless it is contiguous and aligned. An array that has come over a network may lie at any address.
template <class T>
using Array = py::array_t<T, int{py::array::c_style | py::array::forcecast} | kAligned>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

inline std::optional<Type> type_of(const py::dtype& dtype) {
  const char order = dtype.byteorder(), kind = dtype.kind();
  const auto size = dtype.itemsize();
  if (order != '=' && order != '|') return {};
  if (kind == 'f' && (size == 8 || size == 4)) return size == 8 ? Type::f64 : Type::f32;
  if (kind == 'i') return size == 8 ? Type::i64 : size == 4 ? Type::i32 : size == 2 ? Type::i16 : Type::i8;
  if (kind == 'u' || kind == 'b')
    return size == 8 ? Type::u64 : size == 4 ? Type::u32 : size == 2 ? Type::u16 : Type::u8;
  return {};
}

// The type of an array that the kernels can read in place.
inline std::optional<Type> readable_type(const py::array& array) {
  return array.flags() & kAligned ? type_of(array.dtype()) : std::nullopt;
}

inline Column column_of(const py::array& array, Index rows) {
  const auto type = readable_type(array);
  require(type && array.ndim() == 1 && array.shape(0) == rows, "a column must hold one number for each row");
  return {static_cast<const char*>(array.data()), array.strides(0), *type};
}

// Codes index tables, so they are checked here, once, against their level count.
inline Key key_of(const Array<Code>& codes, Index levels) {
  const Code* data = codes.data();
  require(levels >= 0 && levels <= kMaxRows && codes.size() <= kMaxRows, "too many levels or rows");
  std::atomic<bool> is_complete{true}, is_sorted{true};
  const auto within = [&](Index first, Index last) {
    first -= first > 0;  // the step into this range counts too
    const CodeCheck check = kernels().check_codes(data + first, last - first, levels);
    if (check.falls) is_sorted = false;
    if (check.has_missing) is_complete = false;
    return check.is_within;
  };
  require(holds_throughout(codes.size(), within), "a code lies outside its levels");
  return {data, levels, is_complete, is_sorted};
}

template <class T>
py::array_t<T> empty(std::vector<py::ssize_t> shape) {
  return py::array_t<T>(std::move(shape));
}

template <class T>
py::array_t<T> copy_of(const Buffer<T>& values) {
  py::array_t<T> array(values.size());
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

// Hands a buffer's memory to NumPy, without a copy unless it is small.
template <class T>
py::array_t<T> to_array(Buffer<T>&& buffer, std::vector<py::ssize_t> shape = {}) {
  if (shape.empty() && buffer.size() < 1024) return copy_of(buffer);
  if (shape.empty()) shape = {buffer.size()};
  auto* kept = new Buffer<T>(std::move(buffer));
  return py::array_t<T>(shape, kept->data(),
                        py::capsule(kept, [](void* owned) { delete static_cast<Buffer<T>*>(owned); }));
}

}  // namespace betahat
