# An object library, so that a shared library made from it keeps the public functions.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources no_codecs.cc)
add_library(tflq_api OBJECT ${sources})
target_include_directories(tflq_api PUBLIC include)
target_link_libraries(tflq_api PUBLIC tflq_flags absl::status
                      PRIVATE tflq_converter)
set_source_files_properties(files.cc PROPERTIES COMPILE_DEFINITIONS TFLQ_VERSION="${PROJECT_VERSION}")
if(TFLQ_WITH_CODECS)
  target_link_libraries(tflq_api PRIVATE tflq_data)
else()
  target_sources(tflq_api PRIVATE no_codecs.cc)
endif()
if(WIN32)
  target_compile_definitions(tflq_api PUBLIC TFLQ_BUILDING_LIBRARY)
endif()
tflq_unite_folders(tflq_api)
tflq_share_precompiled_headers(tflq_api)

# A shared library that holds every layer, and shows only the symbols that match `exports`. The host
# program may then have other versions of FlatBuffers, Abseil and Eigen, as TensorFlow Lite does.
function(tflq_add_public_library name alias exports version_node soversion)
  add_library(${name} SHARED ${ARGN})
  add_library(tflq::${alias} ALIAS ${name})
  target_link_libraries(${name} PRIVATE tflq_api)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  tflq_unite_folders(${name})
  tflq_link_runtime(${name})
  # A Windows library shows only what the headers mark.
  if(APPLE)
    target_link_options(${name} PRIVATE LINKER:-exported_symbol,_${exports})
  elseif(NOT WIN32)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
    file(CONFIGURE OUTPUT ${script} CONTENT "${version_node} { global: ${exports}; local: *; };\n")
    target_link_options(${name} PRIVATE LINKER:--version-script=${script})
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${script})
  endif()
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${alias}
                        VERSION ${PROJECT_VERSION} SOVERSION ${soversion})
endfunction()

# The C++ structs grow with each minor version; the C interface keeps its binary form.
# The first pattern is the start of the mangled names in tflq::api::v1.
tflq_add_public_library(tflq tflq _ZN4tflq3api2v1* "" ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(tflq INTERFACE cxx_std_20)
tflq_add_public_library(tflq_c c tflq_* TFLQ_1 ${PROJECT_VERSION_MAJOR} c/commands.cc c/options.cc)
