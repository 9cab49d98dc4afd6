# The settings of the compiler and the linker. tflq_flags gives them to each target.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  # The hot loops are explicit SIMD, so -O3 would only lengthen the build.
  foreach(flags CMAKE_C_FLAGS_RELEASE CMAKE_CXX_FLAGS_RELEASE)
    string(REPLACE -O3 -O2 lighter "${${flags}}")
    set(${flags} "${lighter}" CACHE STRING "Release flags" FORCE)
  endforeach()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(TFLQ_COMPILER_CACHE NAMES ccache sccache DOC "A compiler cache; OFF for none")
if(TFLQ_COMPILER_CACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${TFLQ_COMPILER_CACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TFLQ_COMPILER_CACHE})
endif()

add_library(tflq_flags INTERFACE)
target_include_directories(tflq_flags INTERFACE ${PROJECT_SOURCE_DIR})
if(MSVC)
  # The two warnings are about GCC's pragmas and attributes, which are only hints.
  target_compile_options(tflq_flags INTERFACE /fp:precise /utf-8 /bigobj /permissive- /Zc:preprocessor
                         /Zc:__cplusplus /wd4068 /wd5030)
else()
  # A contracted multiply-add rounds once, which would move scales and table entries off the runtime's.
  target_compile_options(tflq_flags INTERFACE -ffp-contract=off -Wall -Wextra -Wno-sign-compare
                         -Wno-missing-field-initializers $<$<BOOL:${TFLQ_WERROR}>:-Werror>)
  # Some libraries bring this flag, and a precompiled header serves only files that agree on it.
  target_compile_options(tflq_flags INTERFACE -pthread)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside the standard library on correct code.
  target_compile_options(tflq_flags INTERFACE -Wno-restrict -Wno-maybe-uninitialized
                         -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
  # In a unity build GCC takes every source for a header.
  target_compile_options(tflq_flags INTERFACE -Wno-subobject-linkage)
endif()
if(WIN32)
  target_compile_definitions(tflq_flags INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN)
elseif(CMAKE_SIZEOF_VOID_P EQUAL 4)
  target_compile_definitions(tflq_flags INTERFACE _FILE_OFFSET_BITS=64)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spills AVX vectors with aligned moves, but cannot align the stack for them on Windows.
  target_compile_options(tflq_flags INTERFACE -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  # GCC keeps values in the registers that its own copy of a template function leaves alone, although
  # the linker may take another file's copy. The libraries that are built as subfolders need this too.
  add_compile_options(-fno-ipa-ra)
endif()

if(TFLQ_STATIC_RUNTIME AND NOT MINGW AND NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "TFLQ_STATIC_RUNTIME is for Linux and MinGW. "
                      "With MSVC, set CMAKE_MSVC_RUNTIME_LIBRARY instead.")
elseif(TFLQ_STATIC_RUNTIME AND NOT TFLQ_FETCH STREQUAL "all")
  message(FATAL_ERROR "TFLQ_STATIC_RUNTIME needs TFLQ_FETCH=all, since the system's libraries are shared.")
endif()

# Applies TFLQ_STATIC_RUNTIME to a program or a shared library.
function(tflq_link_runtime target)
  get_target_property(type ${target} TYPE)
  if(NOT TFLQ_STATIC_RUNTIME)
    return()
  elseif(MINGW)
    target_link_options(${target} PRIVATE -static)
  elseif(type STREQUAL "EXECUTABLE")
    # libstdc++ refers weakly to the thread library of glibc before 2.34, which would stay out.
    target_link_options(${target} PRIVATE -static LINKER:--whole-archive,-lpthread,--no-whole-archive)
  else()
    # A process can have only one C library, so a shared library takes that of its host.
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endfunction()
