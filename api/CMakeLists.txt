# An object library, so that a shared library made from it keeps the public functions.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources no_codecs.cc)
add_library(tflq_api OBJECT ${sources})
target_include_directories(tflq_api PUBLIC include)
target_link_libraries(tflq_api PUBLIC tflq_flags absl::status
                      PRIVATE tflq_converter nlohmann_json::nlohmann_json)
set_source_files_properties(files.cc PROPERTIES COMPILE_DEFINITIONS TFLQ_VERSION="${PROJECT_VERSION}")
if(TFLQ_WITH_CODECS)
  target_link_libraries(tflq_api PRIVATE tflq_data)
else()
  target_sources(tflq_api PRIVATE no_codecs.cc)
endif()
tflq_unite_folders(tflq_api)
tflq_share_precompiled_headers(tflq_api)

# A shared library that holds every layer, and shows only what its version script names. The host
# program may then have other versions of FlatBuffers, Abseil and Eigen, as TensorFlow Lite does.
function(tflq_add_public_library name alias script soversion)
  add_library(${name} SHARED ${ARGN})
  add_library(tflq::${alias} ALIAS ${name})
  target_link_libraries(${name} PRIVATE tflq_api)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  tflq_unite_folders(${name})
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  target_link_options(${name} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${alias} LINK_DEPENDS ${script}
                        VERSION ${PROJECT_VERSION} SOVERSION ${soversion})
endfunction()

# The C++ structs grow with each minor version; the C interface keeps its binary form.
tflq_add_public_library(tflq tflq exports.map ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(tflq INTERFACE cxx_std_20)
tflq_add_public_library(tflq_c c c/exports.map ${PROJECT_VERSION_MAJOR} c/commands.cc c/options.cc)
