# Builds C libraries and flatc as projects of their own, while tflq is configured. Several of them
# cannot be a subdirectory, and they look for each other as installed packages.

set(tflq_prefix ${PROJECT_BINARY_DIR}/dependencies/prefix)

# tflq_build_project(NAME SOURCE_FOLDER [FOR_HOST] [SETTINGS SETTING=VALUE...])
# Builds a project and installs it into tflq_prefix, unless that was done with the same settings.
function(tflq_build_project name source)
  cmake_parse_arguments(ARG FOR_HOST "" SETTINGS ${ARGN})
  # Without a type, libjpeg-turbo would take the library folder for a path from the working one.
  set(settings CMAKE_BUILD_TYPE=Release BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF
      CMAKE_POSITION_INDEPENDENT_CODE=ON CMAKE_POLICY_VERSION_MINIMUM=3.5
      CMAKE_INSTALL_LIBDIR:STRING=lib CMAKE_POLICY_DEFAULT_CMP0091=NEW
      CMAKE_INSTALL_PREFIX=${tflq_prefix} CMAKE_STAGING_PREFIX=${tflq_prefix})
  set(inherited CMAKE_MAKE_PROGRAM CMAKE_C_COMPILER_LAUNCHER CMAKE_CXX_COMPILER_LAUNCHER)
  set(cmake ${CMAKE_COMMAND})
  if(ARG_FOR_HOST AND CMAKE_CROSSCOMPILING)
    # These describe the target. CMake itself sets the first two during a first run.
    set(target_variables CC CXX CFLAGS CXXFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE)
    list(TRANSFORM target_variables PREPEND --unset=)
    list(PREPEND cmake ${CMAKE_COMMAND} -E env ${target_variables})
  else()
    # CMake looks for a relative toolchain file in these folders, which are others for the project.
    foreach(base ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR})
      if(CMAKE_TOOLCHAIN_FILE AND EXISTS ${base}/${CMAKE_TOOLCHAIN_FILE})
        set(CMAKE_TOOLCHAIN_FILE ${base}/${CMAKE_TOOLCHAIN_FILE})
      endif()
    endforeach()
    list(APPEND inherited CMAKE_TOOLCHAIN_FILE CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_C_FLAGS
         CMAKE_CXX_FLAGS CMAKE_EXE_LINKER_FLAGS CMAKE_SYSROOT CMAKE_GENERATOR_PLATFORM
         CMAKE_GENERATOR_TOOLSET CMAKE_MSVC_RUNTIME_LIBRARY CMAKE_OSX_ARCHITECTURES
         CMAKE_OSX_DEPLOYMENT_TARGET CMAKE_OSX_SYSROOT ANDROID_ABI ANDROID_PLATFORM ANDROID_STL)
  endif()
  set(cache "set(CMAKE_PREFIX_PATH [[${tflq_prefix};${CMAKE_PREFIX_PATH}]] CACHE STRING \"\")\n")
  string(APPEND cache "set(CMAKE_C_FLAGS_RELEASE \"${CMAKE_C_FLAGS_RELEASE}\" CACHE STRING \"\")\n")
  foreach(variable IN LISTS inherited)
    if(${variable})
      string(APPEND cache "set(${variable} [[${${variable}}]] CACHE STRING \"\")\n")
    endif()
  endforeach()
  list(APPEND settings ${ARG_SETTINGS})
  list(TRANSFORM settings PREPEND -D)

  set(folder ${PROJECT_BINARY_DIR}/dependencies/${name})
  string(SHA1 fingerprint "${tflq_pin_${name}_VERSION} ${source} ${settings} ${cache}")
  if(EXISTS ${folder}/built-${fingerprint})
    return()
  endif()
  message(STATUS "Building ${name}")
  file(REMOVE_RECURSE ${folder})
  file(WRITE ${folder}/settings.cmake "${cache}")
  set(configure -S ${source} -B . -G ${CMAKE_GENERATOR} -C settings.cmake ${settings})
  set(build --build . --config Release)
  set(install --install . --config Release)
  foreach(step configure build install)
    execute_process(COMMAND ${cmake} ${${step}} WORKING_DIRECTORY ${folder}
                    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
    file(WRITE ${folder}/${step}.log "${output}")
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "The ${step} step of ${name} failed; see ${folder}/${step}.log. "
                          "A package of ${name} on the system would be used instead.")
    endif()
  endforeach()
  file(TOUCH ${folder}/built-${fingerprint})
endfunction()

# tflq_c_library(NAME [MODULES pkg-config-module...] LIBRARIES names... [NEEDS NAME...]
#                [DEFINES macro...] [PLAIN] [SETTINGS SETTING=VALUE...])
# Describes a C library. Each of LIBRARIES is the possible names of one archive, joined by commas.
# A PLAIN library is built by plain_library/CMakeLists.txt and not by its own build.
macro(tflq_c_library name)
  cmake_parse_arguments(tflq_recipe_${name} PLAIN "" "MODULES;LIBRARIES;NEEDS;DEFINES;SETTINGS" ${ARGN})
endmacro()

# Provides Dependency::NAME for a described library.
function(tflq_provide name)
  set(target Dependency::${name})
  set(recipe tflq_recipe_${name})
  if(TARGET ${target})
    return()
  endif()
  add_library(${target} INTERFACE IMPORTED)
  tflq_system_allowed(${name} allowed)
  if(allowed AND PKG_CONFIG_FOUND AND ${recipe}_MODULES)
    pkg_check_modules(tflq_${name} QUIET IMPORTED_TARGET ${${recipe}_MODULES})
    if(tflq_${name}_FOUND)
      target_link_libraries(${target} INTERFACE PkgConfig::tflq_${name})
      return()
    endif()
  endif()

  tflq_fetch(${name} source)
  set(needed)
  foreach(other IN LISTS ${recipe}_NEEDS)
    tflq_provide(${other})
    list(APPEND needed Dependency::${other})
  endforeach()
  set(settings ${${recipe}_SETTINGS})
  if(${recipe}_PLAIN)
    list(APPEND settings NAME=${name} FOLDER=${source})
    set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plain_library)
  endif()
  tflq_build_project(${name} ${source} SETTINGS ${settings})

  # Each archive is a target that needs those after it, so that CMake can order them for the linker.
  list(REVERSE ${recipe}_LIBRARIES)
  foreach(names IN LISTS ${recipe}_LIBRARIES)
    string(REPLACE "," ";" names ${names})
    # find_library remembers a folder's contents for as long as its time, in whole seconds, stays
    # the same. It would miss an archive that was installed in the same second as the one before.
    set(files)
    foreach(stem IN LISTS names)
      list(APPEND files ${CMAKE_STATIC_LIBRARY_PREFIX}${stem}${CMAKE_STATIC_LIBRARY_SUFFIX})
    endforeach()
    unset(archive)
    find_file(archive NAMES ${files} PATHS ${tflq_prefix}/lib REQUIRED NO_CACHE NO_DEFAULT_PATH
              NO_CMAKE_FIND_ROOT_PATH)
    list(GET names 0 part)
    add_library(Archive::${part} STATIC IMPORTED)
    set_target_properties(Archive::${part} PROPERTIES IMPORTED_LOCATION ${archive}
                          INTERFACE_LINK_LIBRARIES "${needed}")
    set(needed Archive::${part})
  endforeach()
  target_link_libraries(${target} INTERFACE ${needed})
  target_include_directories(${target} INTERFACE ${tflq_prefix}/include)
  target_compile_definitions(${target} INTERFACE ${${recipe}_DEFINES})
endfunction()
