# Applies Debian's security fixes to a pinned release.

macro(tflq_pin_patches name revision)
  cmake_parse_arguments(tflq_patches_${name} "" "SHA256;ONLY" "" ${ARGN})
  set(tflq_patches_${name}_REVISION ${revision})
endmacro()

# Unpacks the checked archive of patches, and sets `result` to the folder that has their `series`.
function(tflq_fetch_patches name result)
  set(file ${tflq_patches_${name}_REVISION}.debian.tar.xz)
  string(REGEX MATCH "^((lib)?.)[^_]*" package ${file})
  set(in_pool pool/main/${CMAKE_MATCH_1}/${package}/${file})
  set(snapshot https://snapshot.debian.org/archive/debian/${tflq_debian_snapshot}/${in_pool})
  set(places https://deb.debian.org/debian/${in_pool} ${snapshot})
  if(TFLQ_SOURCES)
    get_filename_component(places ${TFLQ_SOURCES}/${file} ABSOLUTE)
    if(NOT EXISTS ${places})
      message(FATAL_ERROR "TFLQ_SOURCES lacks the security fixes of ${name}. "
                          "Run scripts/debian-sources, or save ${snapshot} there.")
    endif()
  endif()
  FetchContent_Declare(tflq_${name}_patches URL ${places} TLS_VERIFY ON
                       URL_HASH SHA256=${tflq_patches_${name}_SHA256} SOURCE_SUBDIR no-such-folder)
  FetchContent_MakeAvailable(tflq_${name}_patches)
  set(${result} ${tflq_${name}_patches_SOURCE_DIR}/patches PARENT_SCOPE)
endfunction()

# Sets `result` to a patched copy of the sources. Other patches give it another path, so that what
# was built from the earlier copy is built again.
function(tflq_patch name source result)
  string(SHA1 key "${source} ${tflq_pin_${name}_VERSION} ${tflq_patches_${name}_SHA256} ${tflq_patches_${name}_ONLY}")
  string(SUBSTRING ${key} 0 8 key)
  set(copy ${PROJECT_BINARY_DIR}/dependencies/patched/${name}-${key})
  set(${result} ${copy} PARENT_SCOPE)
  if(EXISTS ${copy}/.tflq-patched)
    return()
  endif()

  find_package(Patch REQUIRED)
  tflq_fetch_patches(${name} folder)
  file(STRINGS ${folder}/series patches REGEX "^[^#]")
  if(tflq_patches_${name}_ONLY)
    list(FILTER patches INCLUDE REGEX ${tflq_patches_${name}_ONLY})
  endif()
  file(REMOVE_RECURSE ${copy})
  file(COPY ${source}/ DESTINATION ${copy})
  foreach(patch IN LISTS patches)
    execute_process(COMMAND ${Patch_EXECUTABLE} -p1 --forward --batch --input ${folder}/${patch}
                    WORKING_DIRECTORY ${copy} RESULT_VARIABLE status OUTPUT_VARIABLE output
                    ERROR_VARIABLE output)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "The patch ${patch} does not fit ${source}, which must hold the plain "
                          "release ${tflq_pin_${name}_VERSION}: ${output}")
    endif()
  endforeach()
  file(TOUCH ${copy}/.tflq-patched)
endfunction()
