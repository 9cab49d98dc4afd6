# Decides whether a dependency comes from the system, and gets the sources of one that does not.

include(FetchContent)
include(${CMAKE_CURRENT_LIST_DIR}/Patches.cmake)

set(TFLQ_FETCH missing CACHE STRING
    "The dependencies to build from source: missing, all, none, or the missing ones and a list of names")
set(TFLQ_SOURCES "" CACHE PATH
    "A folder with one source folder for each dependency, to use instead of downloads")

if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

macro(tflq_pin name version url)
  cmake_parse_arguments(tflq_pin_${name} "" SHA256 "SPDX;LICENSES" ${ARGN})
  set(tflq_pin_${name}_VERSION ${version})
  set(tflq_pin_${name}_URL ${url})
  list(APPEND tflq_pinned ${name})
endmacro()
include(${CMAKE_CURRENT_LIST_DIR}/Pins.cmake)

foreach(name IN LISTS TFLQ_FETCH)
  if(NOT name IN_LIST tflq_pinned AND NOT TFLQ_FETCH MATCHES "^(missing|all|none)$")
    list(JOIN tflq_pinned ", " names)
    message(FATAL_ERROR "TFLQ_FETCH has '${name}'. Give missing, all, none, or a list of: ${names}")
  endif()
endforeach()

# Sets `result` to whether the system's package may be used.
function(tflq_system_allowed name result)
  if(TFLQ_FETCH STREQUAL "all" OR name IN_LIST TFLQ_FETCH)
    set(${result} OFF PARENT_SCOPE)
  else()
    set(${result} ON PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the folder with the pinned sources, and notes that the build contains them.
function(tflq_fetch name result)
  set(version ${tflq_pin_${name}_VERSION})
  if(TFLQ_FETCH STREQUAL "none")
    message(FATAL_ERROR "The system lacks a usable ${name}. Install its development package, "
                        "or set TFLQ_FETCH=missing to build ${name} ${version} from source.")
  elseif(TFLQ_SOURCES)
    set(source ${TFLQ_SOURCES}/${name})
    if(NOT IS_DIRECTORY ${source})
      message(FATAL_ERROR "TFLQ_SOURCES has no folder ${source}. "
                          "Unpack ${tflq_pin_${name}_URL} there.")
    endif()
    message(STATUS "Taking ${name} from ${source}")
  else()
    message(STATUS "Downloading ${name} ${version}. Without a network, set TFLQ_SOURCES")
    # A subfolder that does not exist keeps FetchContent from adding the project to this build.
    FetchContent_Declare(tflq_${name} URL ${tflq_pin_${name}_URL} TLS_VERIFY ON
                         URL_HASH SHA256=${tflq_pin_${name}_SHA256} SOURCE_SUBDIR no-such-folder)
    FetchContent_MakeAvailable(tflq_${name})
    set(source ${tflq_${name}_SOURCE_DIR})
  endif()
  set(origin ${tflq_pin_${name}_URL})
  if(tflq_patches_${name}_REVISION)
    tflq_patch(${name} ${source} source)
    string(APPEND origin ", with patches of Debian's ${tflq_patches_${name}_REVISION}")
  endif()
  foreach(file IN LISTS tflq_pin_${name}_LICENSES)
    tflq_add_license("${name} ${version} (${origin}), ${file}" ${source}/${file})
  endforeach()
  set(${result} ${source} PARENT_SCOPE)
endfunction()

# tflq_header_library(NAME TARGET [PACKAGE find_package-arguments... | HEADER file] [SUBFOLDER dir])
# Provides TARGET for a library that is only headers.
function(tflq_header_library name target)
  cmake_parse_arguments(ARG "" "HEADER;SUBFOLDER" PACKAGE ${ARGN})
  tflq_system_allowed(${name} allowed)
  if(allowed AND ARG_PACKAGE)
    find_package(${ARG_PACKAGE} QUIET CONFIG)
  elseif(allowed)
    string(TOUPPER TFLQ_${name}_INCLUDE_DIR variable)
    find_path(${variable} ${ARG_HEADER} PATH_SUFFIXES ${name})
    set(folder ${${variable}})
  endif()
  if(TARGET ${target})
    return()
  elseif(NOT folder)
    tflq_fetch(${name} source)
    set(folder ${source}/${ARG_SUBFOLDER})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

# tflq_add_project(NAME [SETTING=VALUE...])
# Adds a C++ library to this build, which then compiles only the parts that tflq links, and with
# flags that give the same binary interface.
function(tflq_add_project name)
  tflq_fetch(${name} source)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  foreach(setting BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF ${ARGN})
    string(REPLACE "=" ";" setting ${setting})
    set(${setting})
  endforeach()
  add_subdirectory(${source} ${PROJECT_BINARY_DIR}/dependencies/${name} EXCLUDE_FROM_ALL)
  # Its headers then raise no warnings in tflq's files.
  target_include_directories(tflq_flags SYSTEM INTERFACE ${source})
endfunction()
