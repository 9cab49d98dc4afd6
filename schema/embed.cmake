# cmake -DINPUT=file -DOUTPUT=file -P embed.cmake
# Writes the input's bytes as the body of a C array.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," hex "${hex}")
file(WRITE ${OUTPUT} "${hex}\n")
