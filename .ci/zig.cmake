# A CMake toolchain for Zig's Clang, which brings the headers and C++ library of Windows and macOS to Linux.
# ZIG_TARGET names the target, such as x86_64-windows-gnu. .ci/platforms puts zig, zig-ar and zig-ranlib on the PATH.
string(REPLACE "-" ";" target "$ENV{ZIG_TARGET}")
list(GET target 0 CMAKE_SYSTEM_PROCESSOR)
if("windows" IN_LIST target)
  set(CMAKE_SYSTEM_NAME Windows)
else()
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_PROJECT_INCLUDE ${CMAKE_CURRENT_LIST_DIR}/zig-darwin.cmake)
endif()
set(CMAKE_CXX_COMPILER zig c++ -target $ENV{ZIG_TARGET})
find_program(CMAKE_AR zig-ar REQUIRED)
find_program(CMAKE_RANLIB zig-ranlib REQUIRED)
