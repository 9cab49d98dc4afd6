include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tflq)
install(TARGETS tflq tflq_c quantize_model EXPORT tflqTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY api/include/tflq TYPE INCLUDE)
install(EXPORT tflqTargets NAMESPACE tflq:: DESTINATION ${config_dir})
write_basic_package_version_file(tflqConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tflqConfig.cmake cmake/TflqQuantize.cmake
              ${PROJECT_BINARY_DIR}/tflqConfigVersion.cmake DESTINATION ${config_dir})
install(FILES LICENSE TYPE DOC)
install(DIRECTORY docs/ TYPE DOC)

# The Python package, which a plain install leaves out. A wheel cannot hold the library's links.
install(DIRECTORY api/python/tflq DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
install(PROGRAMS $<TARGET_FILE:tflq_c> DESTINATION tflq RENAME libtflq_c.so
        COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(TARGETS quantize_model DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The tflq project")
  set(CPACK_PACKAGE_DESCRIPTION "The quantize_model command, and the C and C++ libraries behind it.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
