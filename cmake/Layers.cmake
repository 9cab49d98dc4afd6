# How the sources of a layer become a library.

# Little of a conversion's time is spent in these, and -O1 compiles them a quarter faster.
set(tflq_cold_folders annotations api c control converter core extents graph layers litert loops metric narrow normalize page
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

# tflq_add_layer(NAME [PUBLIC libs...] [PRIVATE libs...] [EXCLUDE regex])
# Makes the static library tflq_NAME from the .cc files under the current folder.
function(tflq_add_layer name)
  cmake_parse_arguments(ARG "" EXCLUDE "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(tflq_${name} STATIC ${sources})
  target_link_libraries(tflq_${name} PUBLIC tflq_flags ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  tflq_unite_folders(tflq_${name})
  tflq_share_precompiled_headers(tflq_${name})
endfunction()
