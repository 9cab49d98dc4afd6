tflq_add_layer(verification PUBLIC tflq_calibration PRIVATE absl::str_format
               nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)

# The HTML report's three files become one string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             page/report.html page/report.css page/report.js)
file(READ page/report.html page)
file(READ page/report.css style)
file(READ page/report.js script)
string(REPLACE "{{style}}" "${style}" page "${page}")
string(REPLACE "{{script}}" "${script}" page "${page}")
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(tflq_verification PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
