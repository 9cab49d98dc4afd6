# The release of each dependency that is built where the system lacks it.
#
#   tflq_pin(NAME VERSION URL SHA256 hash [SPDX id... LICENSES file...])
#   tflq_pin_patches(NAME PACKAGE_REVISION [ONLY regex] SHA256 hash)
#
# LICENSES lists the notices that a binary has to carry; what only the tests use has none. The
# wheel's licence in pyproject.toml must have each SPDX id.
#
# Where Debian 13 has security fixes for a release, the patches of PACKAGE_REVISION.debian.tar.xz are
# applied to it. ONLY picks some by name, where others suit Debian alone. scripts/check-pins compares
# this file with Debian, and scripts/debian-sources reads it too.

set(github https://github.com)
set(xiph https://downloads.xiph.org/releases)
# A day on which Debian had all these revisions, for when its mirrors have dropped one.
set(tflq_debian_snapshot 20261231T000000Z)

tflq_pin(abseil 20240722.0 ${github}/abseil/abseil-cpp/archive/refs/tags/20240722.0.tar.gz
         SHA256 f50e5ac311a81382da7fa75b97310e4b9006474f9560ac46f54a9967f07d4ae3
         SPDX Apache-2.0 LICENSES LICENSE)
tflq_pin_patches(abseil abseil_20240722.0-4 ONLY ^CVE
                 SHA256 dca57312b567c2188d2c9d4bde57043052f05ec5557df03b3dd510ecc94ceec0)
tflq_pin(cli11 2.4.1 ${github}/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
         SHA256 73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58
         SPDX BSD-3-Clause LICENSES LICENSE)
tflq_pin(eigen 3.4.0 https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
         SHA256 b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626
         SPDX MPL-2.0 BSD-3-Clause Apache-2.0
         LICENSES COPYING.README COPYING.MPL2 COPYING.BSD COPYING.APACHE)
tflq_pin(farmhash 0d859a8
         ${github}/google/farmhash/archive/0d859a811870d10f53a594927d0d0b97573ad06d.tar.gz
         SHA256 18392cf0736e1d62ecbb8d695c31496b6507859e8c75541d7ad0ba092dc52115
         SPDX MIT LICENSES COPYING)
tflq_pin(flatbuffers 23.5.26 ${github}/google/flatbuffers/archive/refs/tags/v23.5.26.tar.gz
         SHA256 1cce06b17cddd896b6d73cc047e36a254fb8df4d7ea18a46acf16c4c0cd3f3f3
         SPDX Apache-2.0 LICENSES LICENSE)
tflq_pin(highway 1.2.0 ${github}/google/highway/archive/refs/tags/1.2.0.tar.gz
         SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
         SPDX Apache-2.0 LICENSES LICENSE LICENSE-BSD3)
tflq_pin(json 3.11.3 ${github}/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
         SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
         SPDX MIT LICENSES LICENSE.MIT)
tflq_pin(re2 20240702 ${github}/google/re2/archive/refs/tags/2024-07-02.tar.gz
         SHA256 eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b
         SPDX BSD-3-Clause LICENSES LICENSE)
tflq_pin(utf8proc 2.9.0 ${github}/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
         SHA256 18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1
         SPDX MIT Unicode-DFS-2015 LICENSES LICENSE.md)
tflq_pin(xxhash 0.8.3 ${github}/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz
         SHA256 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80
         SPDX BSD-2-Clause LICENSES LICENSE)

# The readers of data files.
tflq_pin(deflate 1.23 ${github}/ebiggers/libdeflate/archive/refs/tags/v1.23.tar.gz
         SHA256 1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f
         SPDX MIT LICENSES COPYING)
tflq_pin(flac 1.5.0 ${xiph}/flac/flac-1.5.0.tar.xz
         SHA256 f2c1c76592a82ffff8413ba3c4a1299b6c7ab06c734dee03fd88630485c2b920
         SPDX BSD-3-Clause LICENSES COPYING.Xiph)
tflq_pin(jpeg 2.1.5 ${github}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/2.1.5.tar.gz
         SHA256 254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c
         SPDX IJG BSD-3-Clause Zlib LICENSES LICENSE.md README.ijg)
tflq_pin(ogg 1.3.5 ${xiph}/ogg/libogg-1.3.5.tar.xz
         SHA256 c4d91be36fc8e54deae7575241e03f4211eb102afb3fc0775fbbc1b740016705
         SPDX BSD-3-Clause LICENSES COPYING)
tflq_pin(opus 1.5.2 ${xiph}/opus/opus-1.5.2.tar.gz
         SHA256 65c1d2f78b9f2fb20082c38cbe47c951ad5839345876e46941612ee87f9a7ce1
         SPDX BSD-3-Clause LICENSES COPYING)
tflq_pin(png 1.6.48 https://download.sourceforge.net/libpng/libpng-1.6.48.tar.xz
         SHA256 46fd06ff37db1db64c0dc288d78a3f5efd23ad9ac41561193f983e20937ece03
         SPDX libpng-2.0 LICENSES LICENSE)
tflq_pin_patches(png libpng1.6_1.6.48-1+deb13u6
                 SHA256 26a8f1c2bed971ad68d3549b7cd9b517e8f2ed2f23f75a7ac348452e25c87133)
tflq_pin(rapidjson 1.1.0 ${github}/Tencent/rapidjson/archive/refs/tags/v1.1.0.tar.gz
         SHA256 bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e
         SPDX MIT LICENSES license.txt)
tflq_pin_patches(rapidjson rapidjson_1.1.0+dfsg2-7.4 ONLY ^CVE
                 SHA256 cd2f21fd109ffc827d18293ded1ae57bec7d6ff37e25564dfba9a0d9a4c7db6a)
tflq_pin(samplerate 0.2.2 ${github}/libsndfile/libsamplerate/archive/refs/tags/0.2.2.tar.gz
         SHA256 16e881487f184250deb4fcb60432d7556ab12cb58caea71ef23960aec6c0405a
         SPDX BSD-2-Clause LICENSES COPYING)
tflq_pin(sndfile 1.2.2 ${github}/libsndfile/libsndfile/archive/refs/tags/1.2.2.tar.gz
         SHA256 ffe12ef8add3eaca876f04087734e6e8e029350082f3251f565fa9da55b52121
         SPDX LGPL-2.1-or-later Apache-2.0 TU-Berlin-2.0
         LICENSES COPYING src/ALAC/LICENSE src/GSM610/COPYRIGHT)
tflq_pin_patches(sndfile libsndfile_1.2.2-2+deb13u1
                 SHA256 2549d7a791ca177213918fbcf9c9e39c5734a2e18782341b44d71e4b39365296)
tflq_pin(stb 5c20573 ${github}/nothings/stb/archive/5c205738c191bcb0abc65c4febfa9bd25ff35234.tar.gz
         SHA256 cfeab9f800961882d6d22ddf36e965523b33002f4f937de08321304c9ba72af3
         SPDX MIT LICENSES LICENSE)
tflq_pin(tiff 4.7.0 https://download.osgeo.org/libtiff/tiff-4.7.0.tar.gz
         SHA256 67160e3457365ab96c5b3286a0903aa6e78bdc44c4bc737d2e486bcecb6ba976
         SPDX libtiff BSD-4.3TAHOE LICENSES LICENSE.md)
tflq_pin_patches(tiff tiff_4.7.0-3+deb13u3
                 SHA256 c0cbcb717e20a69964bfa7471cbb0137dd39a451434932972bc7fbcdb86345f8)
tflq_pin(vorbis 1.3.7 ${xiph}/vorbis/libvorbis-1.3.7.tar.gz
         SHA256 0e982409a9c3fc82ee06e08205b1355e5c6aa4c36bca58146ef399621b0ce5ab
         SPDX BSD-3-Clause LICENSES COPYING)
tflq_pin(webp 1.5.0
         https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-1.5.0.tar.gz
         SHA256 7d6fab70cf844bf6769077bd5d7a74893f8ffd4dfb42861745750c63c2a5c92c
         SPDX BSD-3-Clause LICENSES COPYING PATENTS)
tflq_pin(zip 1.11.3 ${github}/nih-at/libzip/releases/download/v1.11.3/libzip-1.11.3.tar.xz
         SHA256 9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b
         SPDX BSD-3-Clause LICENSES LICENSE)
tflq_pin(zlib 1.3.1 ${github}/madler/zlib/archive/refs/tags/v1.3.1.tar.gz
         SHA256 17e88863f3600672ab49182f217281b6fc4d3c762bde361935e436a95214d05c
         SPDX Zlib LICENSES LICENSE)
tflq_pin_patches(zlib zlib_1.3.dfsg+really1.3.1-1+deb13u1
                 SHA256 4e99de80447700cf16ecf8ed3e77fabb39f085a5fffc66713466ccf07397cc04)

# The tests.
tflq_pin(gemmlowp e844ffd
         ${github}/google/gemmlowp/archive/e844ffd17118c1e17d94e1ba4354c075a4577b88.zip
         SHA256 522b7a82d920ebd0c4408a5365866a40b81d1c0d60b2369011d315cca03c6476)
tflq_pin(googletest 1.16.0 ${github}/google/googletest/archive/refs/tags/v1.16.0.tar.gz
         SHA256 78c676fc63881529bf97bf9d45948d905a66833fbfa5318ea2cd7478cb98f399)
