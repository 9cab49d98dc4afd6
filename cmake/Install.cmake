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
install(FILES LICENSE ${tflq_licenses} TYPE DOC)
install(DIRECTORY docs/ TYPE DOC)

# The program itself writes its manual page and completions, so a cross build goes without them.
function(tflq_install_printed destination name)
  set(file ${PROJECT_BINARY_DIR}/printed/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/printed)
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:quantize_model>]] ${ARGN}
                                OUTPUT_FILE [[${file}]] COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${destination})
endfunction()
if(UNIX AND NOT CMAKE_CROSSCOMPILING)
  set(data ${CMAKE_INSTALL_DATADIR})
  tflq_install_printed(${CMAKE_INSTALL_MANDIR}/man1 quantize_model.1 --manual)
  tflq_install_printed(${data}/bash-completion/completions quantize_model --completion=bash)
  tflq_install_printed(${data}/zsh/site-functions _quantize_model --completion=zsh)
  tflq_install_printed(${data}/fish/vendor_completions.d quantize_model.fish --completion=fish)
endif()

# The Python package, which a plain install leaves out. A wheel cannot hold the library's links.
install(DIRECTORY api/python/tflq DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
install(PROGRAMS $<TARGET_FILE:tflq_c> DESTINATION tflq
        RENAME libtflq_c${CMAKE_SHARED_LIBRARY_SUFFIX} COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(TARGETS quantize_model DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python EXCLUDE_FROM_ALL)
  install(FILES ${tflq_licenses} DESTINATION ${SKBUILD_METADATA_DIR}/licenses
          COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(PROJECT_IS_TOP_LEVEL AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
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
