cmake_minimum_required(VERSION 3.18)
project(betahat LANGUAGES CXX)

option(BETAHAT_WERROR "Treat compiler warnings as errors" OFF)
set(BETAHAT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

# The kernels are written in GCC's vector types, which MSVC lacks. GCC for Windows misaligns them on the stack.
if(WIN32 AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "On Windows betahat needs Clang, but the compiler is ${CMAKE_CXX_COMPILER_ID}. Install a wheel, or "
                      "add 'C++ Clang tools for Windows' in the Visual Studio Installer and give CMake -TClangCL.")
elseif(NOT CMAKE_CXX_COMPILER_ID MATCHES "^(GNU|Clang|AppleClang)$")
  message(FATAL_ERROR "betahat needs GCC or Clang, but the compiler is ${CMAKE_CXX_COMPILER_ID}. Set CXX to one of them.")
elseif(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "betahat needs a 64-bit target. Use a 64-bit Python and compiler.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The C++ library is linked in on Windows, where a user's own copy may be missing or older than the compiler's.
set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)

# Sets `out` to GCC's options as this compiler takes them. Without the prefix, clang-cl ignores or misreads them.
function(gcc_options out)
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    list(TRANSFORM ARGN PREPEND "/clang:")
  endif()
  set(${out} ${ARGN} PARENT_SCOPE)
endfunction()

# Compensated sums break if the compiler fuses a product and a sum on its own, so every FMA is explicit.
gcc_options(options -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)
add_compile_options(${options})
if(WIN32)
  add_compile_definitions(NOMINMAX _CRT_SECURE_NO_WARNINGS)
endif()
if(BETAHAT_WERROR)
  add_compile_options(-Werror)
endif()
if(BETAHAT_SANITIZE)
  add_compile_options(-fsanitize=${BETAHAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${BETAHAT_SANITIZE})
endif()
include_directories(cpp)

find_package(Threads REQUIRED)
file(GLOB core_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "cpp/(bindings/[^/]*|kernels/build\\.cpp)$")
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC Threads::Threads)

# One source, built once for each instruction set. kernels/dispatch.cpp picks among them at run time.
function(add_kernels name)
  add_library(kernels_${name} OBJECT cpp/kernels/build.cpp)
  target_compile_definitions(kernels_${name} PRIVATE BETAHAT_ISA=${name})
  gcc_options(options ${ARGN})
  target_compile_options(kernels_${name} PRIVATE ${options})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()
add_kernels(baseline)
# The compiler is asked, since in a cross build CMAKE_SYSTEM_PROCESSOR may name the host's processor.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#ifdef __x86_64__\nint main() {}\n#else\n#error\n#endif" BETAHAT_TARGETS_X86_64)
if(BETAHAT_TARGETS_X86_64)
  set_source_files_properties(cpp/kernels/dispatch.cpp PROPERTIES COMPILE_DEFINITIONS BETAHAT_X86_KERNELS)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mprefer-vector-width=512)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE core)
install(TARGETS _core DESTINATION betahat)
