# Sourced by the other scripts. Moves to the root of the checkout.
#
#   TFLQ_VENV    the Python environment for tests (default: .venv)
#   TFLQ_JOBS    parallel jobs (default: one for each processor)
#   TFLQ_WERROR  ON to treat compiler warnings as errors, as CI does

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${TFLQ_VENV:-$PWD/.venv}
jobs=${TFLQ_JOBS:-$(nproc)}

build_packages=(build-essential cmake ninja-build pkg-config flatbuffers-compiler libflatbuffers-dev
  libabsl-dev libeigen3-dev libhwy-dev libcli11-dev libre2-dev nlohmann-json3-dev
  libjpeg-dev libpng-dev libdeflate-dev libfarmhash-dev libxxhash-dev libutf8proc-dev libzip-dev
  libstb-dev libwebp-dev libtiff-dev libsndfile1-dev libsamplerate0-dev rapidjson-dev)
test_packages=(libgtest-dev libgemmlowp-dev libbenchmark-dev python3-venv python3-dev chromium parallel
  file)

step() { printf '\n== %s\n' "$*"; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "Without apt-get, make sure yourself that you have: $*" >&2
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  step "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}"
}

# Makes the environment, and puts its programs first on the path.
install_python_packages() {
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt
  PATH=$venv/bin:$PATH
}

# configure FOLDER [CMAKE_ARGUMENT...]. A folder keeps the generator that it was made with.
configure() {
  local generator=(-G Ninja)
  [[ ! -f $1/CMakeCache.txt ]] || generator=()
  cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING -DTFLQ_WERROR="${TFLQ_WERROR:-OFF}" \
    "${@:2}"
}
