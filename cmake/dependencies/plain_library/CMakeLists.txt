# Builds and installs a library that has no CMake build, or one that writes into its sources.
#
#   NAME     the library's name
#   FOLDER   its sources
#   SOURCES  the files to compile, joined by commas; headers among them are compiled as C
#   HEADERS  the files to install, joined by commas
#   DEFINES  macros, joined by commas
cmake_minimum_required(VERSION 3.22)
project(${NAME} C)

foreach(list SOURCES HEADERS DEFINES)
  string(REPLACE "," ";" ${list} "${${list}}")
endforeach()
if(SOURCES MATCHES "\\.cc")
  enable_language(CXX)
endif()
list(TRANSFORM HEADERS PREPEND ${FOLDER}/)

add_library(${NAME} STATIC)
foreach(source IN LISTS SOURCES)
  if(source MATCHES "\\.h$")
    file(WRITE ${PROJECT_BINARY_DIR}/${source}.c "#include \"${FOLDER}/${source}\"\n")
    target_sources(${NAME} PRIVATE ${PROJECT_BINARY_DIR}/${source}.c)
  else()
    target_sources(${NAME} PRIVATE ${FOLDER}/${source})
  endif()
endforeach()
target_compile_definitions(${NAME} PRIVATE ${DEFINES})
install(TARGETS ${NAME})
install(FILES ${HEADERS} TYPE INCLUDE)
