tflq_add_layer(verification PUBLIC tflq_calibration PRIVATE absl::str_format
               nlohmann_json::nlohmann_json Dependency::utf8proc)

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
