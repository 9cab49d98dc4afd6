# tflq_quantize(<target> MODEL <file> OUTPUT <file> [CALIB <path>...] [OPTIONS <flag>...]
#               [DEPENDS <file>...] [BYPRODUCTS <file>...])
#
# Adds <target>, part of the default build, which quantizes MODEL again whenever it, the data or
# DEPENDS change. Relative inputs, also those in OPTIONS, start from the current source folder;
# OUTPUT and BYPRODUCTS from the current binary folder. A failed gate fails every build until it
# holds. For a cross build, set TFLQ_EXECUTABLE to a quantize_model that runs on the host: its
# path, or a name to find on the PATH.
function(tflq_quantize target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;OUTPUT" "CALIB;OPTIONS;DEPENDS;BYPRODUCTS")
  if(NOT ARG_MODEL OR NOT ARG_OUTPUT OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tflq_quantize needs MODEL and OUTPUT, and flags go after OPTIONS")
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  get_filename_component(output "${ARG_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(folder "${output}" DIRECTORY)
  set(tool tflq::quantize_model)
  if(TFLQ_EXECUTABLE)
    set(tool "${TFLQ_EXECUTABLE}")
  endif()
  # The step depends on the program's file, and a bare name would mean one in the source folder.
  if(NOT tool MATCHES "[/\\\\]|\\$<" AND NOT TARGET "${tool}" AND TFLQ_EXECUTABLE)
    get_filename_component(tool "${tool}" PROGRAM)
    if(NOT tool)
      message(FATAL_ERROR "TFLQ_EXECUTABLE is '${TFLQ_EXECUTABLE}', which is not on the PATH")
    endif()
  endif()

  set(flags)
  set(samples)
  foreach(data IN LISTS ARG_CALIB)
    list(APPEND flags --calib "${data}")
    get_filename_component(path "${data}" ABSOLUTE)
    if(NOT EXISTS "${path}")
      string(REGEX REPLACE "^[^=/]*=(.*)" "\\1" data "${data}")
      get_filename_component(path "${data}" ABSOLUTE)
    endif()
    set(files)
    if(IS_DIRECTORY "${path}")
      file(GLOB_RECURSE files CONFIGURE_DEPENDS "${path}/*")
    endif()
    list(APPEND samples "${path}" ${files})
  endforeach()

  # The tool writes its model even when a gate fails, which must not pass for a finished step.
  add_custom_command(
    OUTPUT "${output}"
    BYPRODUCTS ${ARG_BYPRODUCTS}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E remove -f "${output}"
    COMMAND "${tool}" ${flags} ${ARG_OPTIONS} -o "${output}.new" "${model}"
    COMMAND "${CMAKE_COMMAND}" -E rename "${output}.new" "${output}"
    DEPENDS "${tool}" "${model}" ${samples} ${ARG_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Quantizing ${ARG_MODEL}"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS "${output}")
endfunction()
