tflq_add_layer(verification EXCLUDE ^litert/host/ PUBLIC tflq_calibration PRIVATE absl::str_format
               nlohmann_json::nlohmann_json Dependency::utf8proc)
# Loops over the values of every layer, which GCC does not vectorize at -O2.
target_compile_options(tflq_verification PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")

# The HTML report's three files become one array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             page/report.html page/report.css page/report.js)
file(READ page/report.html page)
file(READ page/report.css style)
file(READ page/report.js script)
string(REPLACE "{{style}}" "${style}" page "${page}")
string(REPLACE "{{script}}" "${script}" page "${page}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/report_page.html "${page}")
tflq_embed(${CMAKE_CURRENT_BINARY_DIR}/report_page.html ${CMAKE_CURRENT_BINARY_DIR}/report_page.inc)
target_include_directories(tflq_verification PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The program that loads the user's LiteRT becomes an array too. It has to be linked dynamically.
set(system posix)
if(WIN32)
  set(system windows)
endif()
add_executable(tflq_litert_host litert/host/main.cc ../base/system/${system}/hosting.cc)
target_link_libraries(tflq_litert_host PRIVATE tflq_flags ${CMAKE_DL_LIBS})
set_target_properties(tflq_litert_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(MINGW)
  target_link_options(tflq_litert_host PRIVATE -static -s)
endif()
set(embedded_host ${CMAKE_CURRENT_BINARY_DIR}/litert_host.inc)
add_custom_command(OUTPUT ${embedded_host} DEPENDS tflq_litert_host VERBATIM
  COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:tflq_litert_host> -DOUTPUT=${embedded_host}
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
target_sources(tflq_verification PRIVATE ${embedded_host})
