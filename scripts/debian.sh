# Sourced, after common.sh, by the scripts that read the signed source packages of Debian 13.
#
#   TFLQ_DEBIAN_MIRROR  the archive; its security updates are at the same address with -security added
#   TFLQ_PINS           the pinned releases (default: cmake/dependencies/Pins.cmake)

pins=${TFLQ_PINS:-cmake/dependencies/Pins.cmake}
declare -A debian_name=([deflate]=libdeflate [eigen]=eigen3 [jpeg]=libjpeg-turbo [json]=nlohmann-json3
  [ogg]=libogg [png]=libpng1.6 [samplerate]=libsamplerate [sndfile]=libsndfile [stb]=libstb
  [vorbis]=libvorbis [webp]=libwebp [zip]=libzip)

# With lists of its own, apt leaves the system's alone and needs no root.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial"
mirror=${TFLQ_DEBIAN_MIRROR:-http://deb.debian.org/debian}
printf 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s main\n' \
  "$mirror trixie" "$mirror-security trixie-security" >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")

# download PACKAGE --tar-only|--diff-only: puts its newest upstream sources or its patches into $work.
download() {
  [[ -f $work/updated ]] || { "${apt[@]}" update && touch "$work/updated"; }
  (cd "$work" && "${apt[@]}" source --only-source --download-only "$2" "$1" >/dev/null)
}

# Prints the name, Debian's name and the version of each pin.
pinned_releases() {
  local name version
  sed -nE 's/^tflq_pin\(([a-z0-9]+) ([^ ]+).*/\1 \2/p' "$pins" | while read -r name version; do
    echo "$name ${debian_name[$name]:-$name} $version"
  done
}

# Prints the revision whose patches a pin takes, and the regex that picks among them, if any.
pinned_patches() { sed -nE "s/^tflq_pin_patches\($1 ([^ ]+)( ONLY ([^ ]+))?.*/\1 \3/p" "$pins"; }
