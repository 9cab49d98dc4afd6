find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# Debian ships Abseil as dozens of shared libraries, and loading them is a good part of a small
# conversion. A program with the property TFLQ_STATIC_ABSEIL takes the archives beside them instead,
# unless RE2 would load the shared ones anyway. The archives cannot go into a shared library.
get_target_property(tflq_absl_status absl::status LOCATION)
cmake_path(GET tflq_absl_status PARENT_PATH tflq_absl_folder)
file(GLOB tflq_absl_archives ${tflq_absl_folder}/libabsl_*.a)
if(tflq_absl_archives AND tflq_absl_status MATCHES "\\.so" AND NOT RE2_LIBRARIES MATCHES "absl")
  string(JOIN "$<COMMA>" tflq_absl_group -Wl --start-group ${tflq_absl_archives} --end-group --as-needed)
  target_link_libraries(tflq_flags INTERFACE
                        $<$<BOOL:$<TARGET_PROPERTY:TFLQ_STATIC_ABSEIL>>:${tflq_absl_group}>)
endif()
