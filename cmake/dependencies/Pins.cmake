# The release of each dependency that is built where the system lacks it.
#
#   tflq_pin(NAME VERSION URL SHA256 hash [LICENSES file...])
#
# LICENSES lists the notices that a binary has to carry; what only the tests use has none.
# scripts/debian-sources reads the names and versions from here.

set(github https://github.com)
set(xiph https://downloads.xiph.org/releases)

tflq_pin(abseil 20240722.0 ${github}/abseil/abseil-cpp/archive/refs/tags/20240722.0.tar.gz
         SHA256 f50e5ac311a81382da7fa75b97310e4b9006474f9560ac46f54a9967f07d4ae3 LICENSES LICENSE)
tflq_pin(cli11 2.4.1 ${github}/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
         SHA256 73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58 LICENSES LICENSE)
tflq_pin(eigen 3.4.0 https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
         SHA256 b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626
         LICENSES COPYING.README COPYING.MPL2 COPYING.BSD COPYING.APACHE)
tflq_pin(farmhash 0d859a8
         ${github}/google/farmhash/archive/0d859a811870d10f53a594927d0d0b97573ad06d.tar.gz
         SHA256 18392cf0736e1d62ecbb8d695c31496b6507859e8c75541d7ad0ba092dc52115 LICENSES COPYING)
tflq_pin(flatbuffers 23.5.26 ${github}/google/flatbuffers/archive/refs/tags/v23.5.26.tar.gz
         SHA256 1cce06b17cddd896b6d73cc047e36a254fb8df4d7ea18a46acf16c4c0cd3f3f3 LICENSES LICENSE)
tflq_pin(highway 1.2.0 ${github}/google/highway/archive/refs/tags/1.2.0.tar.gz
         SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
         LICENSES LICENSE LICENSE-BSD3)
tflq_pin(json 3.11.3 ${github}/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
         SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
         LICENSES LICENSE.MIT)
tflq_pin(re2 20240702 ${github}/google/re2/archive/refs/tags/2024-07-02.tar.gz
         SHA256 eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b LICENSES LICENSE)
tflq_pin(utf8proc 2.9.0 ${github}/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
         SHA256 18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1
         LICENSES LICENSE.md)
tflq_pin(xxhash 0.8.3 ${github}/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz
         SHA256 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80 LICENSES LICENSE)

# The readers of data files.
tflq_pin(deflate 1.23 ${github}/ebiggers/libdeflate/archive/refs/tags/v1.23.tar.gz
         SHA256 1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f LICENSES COPYING)
tflq_pin(flac 1.5.0 ${xiph}/flac/flac-1.5.0.tar.xz
         SHA256 f2c1c76592a82ffff8413ba3c4a1299b6c7ab06c734dee03fd88630485c2b920
         LICENSES COPYING.Xiph)
tflq_pin(jpeg 2.1.5 ${github}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/2.1.5.tar.gz
         SHA256 254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c
         LICENSES LICENSE.md README.ijg)
tflq_pin(ogg 1.3.5 ${xiph}/ogg/libogg-1.3.5.tar.xz
         SHA256 c4d91be36fc8e54deae7575241e03f4211eb102afb3fc0775fbbc1b740016705 LICENSES COPYING)
tflq_pin(opus 1.5.2 ${xiph}/opus/opus-1.5.2.tar.gz
         SHA256 65c1d2f78b9f2fb20082c38cbe47c951ad5839345876e46941612ee87f9a7ce1 LICENSES COPYING)
tflq_pin(png 1.6.48 https://download.sourceforge.net/libpng/libpng-1.6.48.tar.xz
         SHA256 46fd06ff37db1db64c0dc288d78a3f5efd23ad9ac41561193f983e20937ece03 LICENSES LICENSE)
tflq_pin(rapidjson 1.1.0 ${github}/Tencent/rapidjson/archive/refs/tags/v1.1.0.tar.gz
         SHA256 bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e
         LICENSES license.txt)
tflq_pin(samplerate 0.2.2 ${github}/libsndfile/libsamplerate/archive/refs/tags/0.2.2.tar.gz
         SHA256 16e881487f184250deb4fcb60432d7556ab12cb58caea71ef23960aec6c0405a LICENSES COPYING)
tflq_pin(sndfile 1.2.2 ${github}/libsndfile/libsndfile/archive/refs/tags/1.2.2.tar.gz
         SHA256 ffe12ef8add3eaca876f04087734e6e8e029350082f3251f565fa9da55b52121
         LICENSES COPYING src/ALAC/LICENSE src/GSM610/COPYRIGHT)
tflq_pin(stb 5c20573 ${github}/nothings/stb/archive/5c205738c191bcb0abc65c4febfa9bd25ff35234.tar.gz
         SHA256 cfeab9f800961882d6d22ddf36e965523b33002f4f937de08321304c9ba72af3 LICENSES LICENSE)
tflq_pin(tiff 4.7.0 https://download.osgeo.org/libtiff/tiff-4.7.0.tar.gz
         SHA256 67160e3457365ab96c5b3286a0903aa6e78bdc44c4bc737d2e486bcecb6ba976 LICENSES LICENSE.md)
tflq_pin(vorbis 1.3.7 ${xiph}/vorbis/libvorbis-1.3.7.tar.gz
         SHA256 0e982409a9c3fc82ee06e08205b1355e5c6aa4c36bca58146ef399621b0ce5ab LICENSES COPYING)
tflq_pin(webp 1.5.0
         https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-1.5.0.tar.gz
         SHA256 7d6fab70cf844bf6769077bd5d7a74893f8ffd4dfb42861745750c63c2a5c92c
         LICENSES COPYING PATENTS)
tflq_pin(zip 1.11.3 ${github}/nih-at/libzip/releases/download/v1.11.3/libzip-1.11.3.tar.xz
         SHA256 9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b LICENSES LICENSE)
tflq_pin(zlib 1.3.1 ${github}/madler/zlib/archive/refs/tags/v1.3.1.tar.gz
         SHA256 17e88863f3600672ab49182f217281b6fc4d3c762bde361935e436a95214d05c LICENSES LICENSE)

# The tests.
tflq_pin(gemmlowp e844ffd
         ${github}/google/gemmlowp/archive/e844ffd17118c1e17d94e1ba4354c075a4577b88.zip
         SHA256 522b7a82d920ebd0c4408a5365866a40b81d1c0d60b2369011d315cca03c6476)
tflq_pin(googletest 1.16.0 ${github}/google/googletest/archive/refs/tags/v1.16.0.tar.gz
         SHA256 78c676fc63881529bf97bf9d45948d905a66833fbfa5318ea2cd7478cb98f399)
