file(GLOB schemas CONFIGURE_DEPENDS *.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(outputs ${generated}/model_reflection.inc)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM stem)
  list(APPEND outputs ${generated}/${stem}_generated.h)
endforeach()

add_custom_command(
  OUTPUT ${outputs}
  COMMAND ${TFLQ_FLATC} --cpp --scoped-enums --no-warnings -o ${generated} ${schemas}
  COMMAND ${TFLQ_FLATC} --binary --schema --no-warnings -o ${generated} model.fbs
  COMMAND ${CMAKE_COMMAND} -DINPUT=${generated}/model.bfbs
          -DOUTPUT=${generated}/model_reflection.inc -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${schemas} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Compiling the FlatBuffers schemas"
  VERBATIM)

tflq_add_layer(schema PUBLIC tflq_graph)
target_sources(tflq_schema PRIVATE ${outputs})
target_include_directories(tflq_schema SYSTEM PRIVATE ${generated} ${TFLQ_FLATBUFFERS_INCLUDE_DIR})
