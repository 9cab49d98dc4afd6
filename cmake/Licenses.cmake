# Gathers the licences of everything that this build compiles in, which the program and the wheel
# then carry. Libraries of the system are left to their own packages.

set(TFLQ_RUNTIME_LICENSES "" CACHE STRING
    "Licence files of the C and C++ runtimes, for a build that links them statically")
set(tflq_licenses ${PROJECT_BINARY_DIR}/LICENSES.txt)

function(tflq_add_license title file)
  file(READ ${file} text)
  string(REPEAT "=" 79 rule)
  set_property(GLOBAL APPEND_STRING PROPERTY TFLQ_LICENSES "${rule}\n${title}\n${rule}\n\n${text}\n")
endfunction()

# Call this once all dependencies are known.
function(tflq_write_licenses)
  foreach(file IN LISTS TFLQ_RUNTIME_LICENSES)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME owner)
    cmake_path(GET file FILENAME name)
    tflq_add_license("${owner}, ${name}" ${file})
  endforeach()
  get_property(text GLOBAL PROPERTY TFLQ_LICENSES)
  file(CONFIGURE OUTPUT ${tflq_licenses} CONTENT "@text@" @ONLY)
endfunction()

tflq_add_license("tflq ${PROJECT_VERSION}" ${PROJECT_SOURCE_DIR}/LICENSE)
