# Dependency::codecs: the libraries that read images, sound and archives. Where they are built here,
# they get no tools, and no compression methods that would need further libraries.

string(JOIN "," zlib_sources adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c
       trees.c uncompr.c zutil.c)
tflq_c_library(zlib MODULES zlib LIBRARIES zlib
               PLAIN SETTINGS SOURCES=${zlib_sources} HEADERS=zlib.h,zconf.h)
tflq_c_library(deflate MODULES libdeflate LIBRARIES deflate,deflatestatic
               SETTINGS LIBDEFLATE_BUILD_SHARED_LIB=OFF LIBDEFLATE_BUILD_GZIP=OFF
                        LIBDEFLATE_COMPRESSION_SUPPORT=OFF)
tflq_c_library(zip MODULES libzip>=1.7 LIBRARIES zip NEEDS zlib
               SETTINGS ENABLE_COMMONCRYPTO=OFF ENABLE_GNUTLS=OFF ENABLE_MBEDTLS=OFF
                        ENABLE_OPENSSL=OFF ENABLE_WINDOWS_CRYPTO=OFF ENABLE_BZIP2=OFF
                        ENABLE_LZMA=OFF ENABLE_ZSTD=OFF BUILD_TOOLS=OFF BUILD_REGRESS=OFF
                        BUILD_OSSFUZZ=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF)

tflq_c_library(jpeg MODULES libjpeg LIBRARIES jpeg,jpeg-static
               SETTINGS ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF WITH_CRT_DLL=ON)
tflq_c_library(png MODULES libpng LIBRARIES png16,libpng16_static NEEDS zlib
               SETTINGS PNG_SHARED=OFF PNG_FRAMEWORK=OFF PNG_TESTS=OFF PNG_TOOLS=OFF)
tflq_c_library(tiff MODULES libtiff-4>=4.5 LIBRARIES tiff NEEDS jpeg zlib
               SETTINGS tiff-tools=OFF tiff-tests=OFF tiff-contrib=OFF tiff-docs=OFF cxx=OFF
                        tiff-opengl=OFF libdeflate=OFF jbig=OFF lerc=OFF lzma=OFF webp=OFF zstd=OFF)
set(webp_tools ANIM_UTILS CWEBP DWEBP GIF2WEBP IMG2WEBP VWEBP WEBPINFO LIBWEBPMUX WEBPMUX EXTRAS)
list(TRANSFORM webp_tools REPLACE "(.+)" "WEBP_BUILD_\\1=OFF")
tflq_c_library(webp MODULES libwebpdemux libwebp
               LIBRARIES webpdemux,libwebpdemux webpdecoder,libwebpdecoder
               SETTINGS ${webp_tools} WEBP_USE_THREAD=OFF)
# No PSD file reaches stb_image, but its PNM reader needs a function that only comes with that one.
tflq_c_library(stb MODULES stb LIBRARIES stb
               PLAIN SETTINGS SOURCES=stb_image.h HEADERS=stb_image.h
                              DEFINES=STB_IMAGE_IMPLEMENTATION,STBI_ONLY_BMP,STBI_ONLY_GIF,STBI_ONLY_PNM,STBI_ONLY_PSD)

tflq_c_library(ogg MODULES ogg LIBRARIES ogg SETTINGS INSTALL_DOCS=OFF)
tflq_c_library(vorbis MODULES vorbisenc vorbis LIBRARIES vorbisenc vorbis NEEDS ogg)
tflq_c_library(flac MODULES flac LIBRARIES FLAC NEEDS ogg
               SETTINGS BUILD_CXXLIBS=OFF BUILD_PROGRAMS=OFF BUILD_EXAMPLES=OFF BUILD_DOCS=OFF
                        INSTALL_MANPAGES=OFF ENABLE_MULTITHREADING=OFF WITH_ASM=OFF
                        WITH_FORTIFY_SOURCE=OFF WITH_STACK_PROTECTOR=OFF)
tflq_c_library(opus MODULES opus LIBRARIES opus
               SETTINGS OPUS_DISABLE_INTRINSICS=ON OPUS_FORTIFY_SOURCE=OFF OPUS_STACK_PROTECTOR=OFF)
# libsndfile reads MP3 only if it is also given the LAME encoder, which has no CMake build.
tflq_c_library(sndfile MODULES sndfile LIBRARIES sndfile NEEDS flac vorbis opus ogg
               SETTINGS BUILD_PROGRAMS=OFF BUILD_EXAMPLES=OFF ENABLE_CPACK=OFF ENABLE_MPEG=OFF
                        INSTALL_MANPAGES=OFF CMAKE_FIND_PACKAGE_PREFER_CONFIG=ON)
tflq_c_library(samplerate MODULES samplerate LIBRARIES samplerate
               SETTINGS LIBSAMPLERATE_EXAMPLES=OFF)

tflq_header_library(rapidjson Dependency::rapidjson HEADER rapidjson/encodedstream.h SUBFOLDER include)

add_library(Dependency::codecs INTERFACE IMPORTED)
target_link_libraries(Dependency::codecs INTERFACE Dependency::rapidjson)
foreach(name jpeg png tiff webp stb sndfile samplerate zip deflate utf8proc)
  tflq_provide(${name})
  target_link_libraries(Dependency::codecs INTERFACE Dependency::${name})
endforeach()
