if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  # The hot loops are explicit SIMD, so -O3 would only lengthen the build.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Release flags" FORCE)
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
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TFLQ_COMPILER_CACHE})
endif()

add_library(tflq_flags INTERFACE)
target_include_directories(tflq_flags INTERFACE ${PROJECT_SOURCE_DIR})
# A contracted multiply-add rounds once, which would move scales and table entries off the runtime's.
target_compile_options(tflq_flags INTERFACE -ffp-contract=off -Wall -Wextra -Wno-sign-compare
                       -Wno-missing-field-initializers $<$<BOOL:${TFLQ_WERROR}>:-Werror>)
# Some libraries bring this flag, and a precompiled header serves only files that agree on it.
target_compile_options(tflq_flags INTERFACE -pthread)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside the standard library on correct code.
  target_compile_options(tflq_flags INTERFACE -Wno-restrict -Wno-maybe-uninitialized
                         -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
  # In a unity build GCC takes every source for a header.
  target_compile_options(tflq_flags INTERFACE -Wno-subobject-linkage)
endif()

# Little of a conversion's time is spent in these, and -O1 compiles them a quarter faster.
set(tflq_cold_folders annotations api c control converter graph layers loops metric narrow normalize page
    pipeline plan quantize recipe reshape schema search special targets transformer tools verification)

# Precompiles the standard and Abseil headers once, for all the libraries that call this. A compiler
# cache saves more, and cannot cache a file that uses such a header.
function(tflq_share_precompiled_headers target)
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    return()
  elseif(target STREQUAL "tflq_base")
    target_precompile_headers(tflq_base PRIVATE
      <algorithm> <array> <atomic> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
      <optional> <ranges> <set> <span> <string> <thread> <unordered_map> <variant> <vector>
      <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
      <absl/strings/str_join.h> <absl/strings/str_split.h>)
  else()
    target_precompile_headers(${target} REUSE_FROM tflq_base)
  endif()
endfunction()

# Compiles the sources of each of the target's folders as one file. Most of a small file's time goes
# to the headers and templates that it shares with its neighbours. So within a folder, names in
# unnamed namespaces must differ. Files that Highway includes once for each instruction set stay apart.
function(tflq_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TFLQ_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    file(STRINGS ${path} includes_itself REGEX "^#define HWY_TARGET_INCLUDE" LIMIT_COUNT 1)
    if(NOT includes_itself)
      cmake_path(GET path PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      if(group IN_LIST tflq_cold_folders)
        set(unit ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx)
        set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
      endif()
    endif()
  endforeach()
endfunction()

# tflq_add_layer(NAME [PUBLIC libs...] [PRIVATE libs...])
# Makes the static library tflq_NAME from every .cc file under the current folder.
function(tflq_add_layer name)
  cmake_parse_arguments(ARG "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  add_library(tflq_${name} STATIC ${sources})
  target_link_libraries(tflq_${name} PUBLIC tflq_flags ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  tflq_unite_folders(tflq_${name})
  tflq_share_precompiled_headers(tflq_${name})
endfunction()
