# Writes a file's bytes as the body of a C array. A string literal would be too long for MSVC.
function(tflq_embed input output)
  file(READ ${input} hex HEX)
  string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," hex "${hex}")
  file(CONFIGURE OUTPUT ${output} CONTENT "${hex}\n")
endfunction()

# As a step of the build: cmake -DINPUT=file -DOUTPUT=file -P Embed.cmake
if(CMAKE_SCRIPT_MODE_FILE)
  tflq_embed(${INPUT} ${OUTPUT})
  file(TOUCH ${OUTPUT})
endif()
