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

add_library(tflq_flags INTERFACE)
target_include_directories(tflq_flags INTERFACE ${PROJECT_SOURCE_DIR})
# A contracted multiply-add rounds once, which would move scales and table entries off the runtime's.
target_compile_options(tflq_flags INTERFACE -ffp-contract=off -Wall -Wextra -Wno-sign-compare
                       -Wno-missing-field-initializers $<$<BOOL:${TFLQ_WERROR}>:-Werror>)
if(TFLQ_PRECOMPILE_HEADERS)
  target_precompile_headers(tflq_flags INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/base/job.h>")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside the standard library on correct code.
  target_compile_options(tflq_flags INTERFACE -Wno-restrict -Wno-maybe-uninitialized
                         -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
endif()

# tflq_add_layer(NAME [EXCLUDE regex] [PUBLIC libs...] [PRIVATE libs...])
# Makes the static library tflq_NAME from every .cc file under the current folder.
function(tflq_add_layer name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  if(NOT sources)
    add_library(tflq_${name} INTERFACE)
    target_link_libraries(tflq_${name} INTERFACE tflq_flags ${ARG_PUBLIC})
    return()
  endif()
  add_library(tflq_${name} STATIC ${sources})
  target_link_libraries(tflq_${name} PUBLIC tflq_flags ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
