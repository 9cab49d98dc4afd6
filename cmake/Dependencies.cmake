# Finds each library on the system, or else builds its pinned release.

include(${CMAKE_CURRENT_LIST_DIR}/dependencies/Fetch.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies/Build.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# RE2 is built on Abseil, so both come from the system or neither does. pkg-config is asked first,
# since find_package would leave targets behind even for a release that is too old.
tflq_system_allowed(abseil abseil_allowed)
tflq_system_allowed(re2 re2_allowed)
if(abseil_allowed AND re2_allowed AND PKG_CONFIG_FOUND)
  pkg_check_modules(tflq_abseil QUIET absl_status>=20220623)
  pkg_check_modules(tflq_re2 QUIET IMPORTED_TARGET re2)
endif()
add_library(Dependency::re2 INTERFACE IMPORTED)
if(abseil_allowed AND re2_allowed AND tflq_abseil_FOUND AND tflq_re2_FOUND)
  find_package(absl REQUIRED)
  target_link_libraries(Dependency::re2 INTERFACE PkgConfig::tflq_re2)

  # Debian ships Abseil as dozens of shared libraries, and loading them is a good part of a small
  # conversion. A program with the property TFLQ_STATIC_ABSEIL takes the archives beside them instead,
  # unless RE2 would load the shared ones anyway. The archives cannot go into a shared library.
  get_target_property(tflq_absl_status absl::status LOCATION)
  cmake_path(GET tflq_absl_status PARENT_PATH tflq_absl_folder)
  file(GLOB tflq_absl_archives ${tflq_absl_folder}/libabsl_*.a)
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND tflq_absl_archives
     AND NOT tflq_absl_status IN_LIST tflq_absl_archives AND NOT tflq_re2_LIBRARIES MATCHES "absl")
    string(JOIN "$<COMMA>" tflq_absl_group -Wl --start-group ${tflq_absl_archives} --end-group --as-needed)
    target_link_libraries(tflq_flags INTERFACE
                          $<$<BOOL:$<TARGET_PROPERTY:TFLQ_STATIC_ABSEIL>>:${tflq_absl_group}>)
  endif()
else()
  # RE2 exports its targets, which CMake allows only if Abseil does too.
  tflq_add_project(abseil ABSL_PROPAGATE_CXX_STD=ON ABSL_ENABLE_INSTALL=ON)
  tflq_add_project(re2)
  target_link_libraries(Dependency::re2 INTERFACE re2::re2)
endif()

tflq_system_allowed(highway allowed)
if(allowed)
  find_package(hwy 1.0.3 QUIET CONFIG)
endif()
if(NOT TARGET hwy::hwy)
  tflq_add_project(highway HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_INSTALL=OFF
                   HWY_ENABLE_TESTS=OFF)
  add_library(hwy::hwy ALIAS hwy)
  set(hwy_VERSION ${tflq_pin_highway_VERSION})
endif()

# Only FlatBuffers' headers are used. The compiler must have their version, and run on this machine.
tflq_system_allowed(flatbuffers allowed)
if(allowed)
  find_path(TFLQ_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
  if(TFLQ_FLATBUFFERS_INCLUDE_DIR)
    find_program(TFLQ_FLATC flatc DOC "A flatc that runs on the build machine")
  endif()
endif()
if(NOT allowed OR NOT TFLQ_FLATBUFFERS_INCLUDE_DIR OR NOT TFLQ_FLATC)
  tflq_fetch(flatbuffers source)
  # flatc runs for a moment, so optimizing it would only lengthen the build.
  tflq_build_project(flatbuffers ${source} FOR_HOST
                     SETTINGS FLATBUFFERS_BUILD_TESTS=OFF FLATBUFFERS_BUILD_FLATLIB=OFF
                              CMAKE_CXX_FLAGS_RELEASE=-DNDEBUG)
  set(TFLQ_FLATBUFFERS_INCLUDE_DIR ${source}/include)
  set(TFLQ_FLATC ${tflq_prefix}/bin/flatc)
endif()

tflq_header_library(eigen Eigen3::Eigen PACKAGE Eigen3 3.4)
tflq_header_library(json nlohmann_json::nlohmann_json PACKAGE nlohmann_json 3.10 SUBFOLDER include)
tflq_header_library(cli11 CLI11::CLI11 PACKAGE CLI11 2.1 SUBFOLDER include)
tflq_header_library(xxhash Dependency::xxhash HEADER xxhash.h)

tflq_c_library(utf8proc MODULES libutf8proc LIBRARIES utf8proc,utf8proc_static DEFINES UTF8PROC_STATIC)
tflq_provide(utf8proc)

# Only LSH_PROJECTION needs FarmHash. A build that may fetch nothing can do without both.
tflq_system_allowed(farmhash allowed)
if(allowed)
  find_library(FARMHASH_LIBRARY farmhash)
  find_path(FARMHASH_INCLUDE_DIR farmhash.h)
endif()
if(allowed AND FARMHASH_LIBRARY AND FARMHASH_INCLUDE_DIR)
  add_library(Dependency::farmhash INTERFACE IMPORTED)
  target_link_libraries(Dependency::farmhash INTERFACE ${FARMHASH_LIBRARY})
  target_include_directories(Dependency::farmhash INTERFACE ${FARMHASH_INCLUDE_DIR})
elseif(TFLQ_FETCH STREQUAL "none")
  message(WARNING "The system lacks farmhash, so this build will refuse LSH_PROJECTION")
else()
  tflq_c_library(farmhash LIBRARIES farmhash PLAIN SETTINGS SOURCES=src/farmhash.cc
                 HEADERS=src/farmhash.h DEFINES=FARMHASH_NO_BUILTIN_EXPECT)
  tflq_provide(farmhash)
endif()

if(TFLQ_WITH_CODECS)
  include(${CMAKE_CURRENT_LIST_DIR}/dependencies/Codecs.cmake)
endif()

if(TFLQ_BUILD_TESTS)
  tflq_header_library(gemmlowp Dependency::gemmlowp HEADER fixedpoint/fixedpoint.h)
  tflq_system_allowed(googletest allowed)
  if(allowed)
    find_package(GTest QUIET)
  endif()
  if(NOT TARGET GTest::gtest_main)
    tflq_add_project(googletest BUILD_GMOCK=OFF INSTALL_GTEST=OFF gtest_force_shared_crt=ON)
  endif()
endif()
