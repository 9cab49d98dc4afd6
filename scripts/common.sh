# Sourced by the other scripts. Moves to the root of the checkout.
#
#   TFLQ_VENV     the Python environment for tests (default: .venv)
#   TFLQ_JOBS     parallel jobs (default: one for each processor)
#   TFLQ_WERROR   ON to treat compiler warnings as errors, as CI does
#   TFLQ_TOOL     the native program that judges cross builds (default: build/bin/quantize_model)
#   TFLQ_SOURCES  the dependencies' sources, for builds that compile them (default: build-sources)

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${TFLQ_VENV:-$PWD/.venv}
jobs=${TFLQ_JOBS:-$(nproc)}
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs

# The libraries that serve every C++ runtime, being C or only headers.
library_packages=(libflatbuffers-dev libeigen3-dev libcli11-dev nlohmann-json3-dev rapidjson-dev
  libxxhash-dev libutf8proc-dev libjpeg-dev libpng-dev libwebp-dev libtiff-dev libstb-dev
  libdeflate-dev libzip-dev libsndfile1-dev libsamplerate0-dev)
build_packages=(build-essential cmake ninja-build pkg-config flatbuffers-compiler libabsl-dev
  libre2-dev libhwy-dev libfarmhash-dev "${library_packages[@]}")
test_packages=(libgtest-dev libgemmlowp-dev libbenchmark-dev python3-venv python3-dev chromium parallel
  file curl fish zsh mandoc)

# The main job on the shipped example, as the checks of other builds run it.
example_gates=(--labels examples/fashion/labels.txt --max-drop 1.5 --min-agreement 97 --min-sqnr 30)
example_job=(examples/fashion/model.tflite --calib examples/fashion/calib
  --eval examples/fashion/eval.npz "${example_gates[@]}")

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

# Gives LiteRT's GPU accelerator a Vulkan driver that runs on the CPU, and turns its tests on. Debian's
# Mesa is too old, so this one is conda-forge's. VK_ICD_FILENAMES can name another.
provide_gpu() {
  install_packages libvulkan1
  local driver=$venv-mesa/share/vulkan/icd.d/lvp_icd.$(uname -m).json
  if [[ ! ${VK_ICD_FILENAMES:-} && ! -f $driver ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Without micromamba or VK_ICD_FILENAMES, the tests on LiteRT's GPU are skipped." >&2
      return
    fi
    micromamba create --yes --quiet --prefix "$venv-mesa" --channel conda-forge mesa-lavapipe=26.2.3
  fi
  # Optimizing the shaders would take two thirds of the time.
  export VK_ICD_FILENAMES=${VK_ICD_FILENAMES:-$driver} GALLIVM_PERF=nopt TFLQ_TEST_GPU=1
}

# Sets `sources` to a folder for TFLQ_SOURCES. Without apt-get it is empty, and CMake downloads them.
find_sources() {
  sources=${TFLQ_SOURCES:-}
  if [[ ! $sources ]] && command -v apt-get >/dev/null; then
    sources=$PWD/build-sources
    install_packages debian-archive-keyring xz-utils bzip2 patch
    scripts/debian-sources "$sources"
  fi
}

# Holds a model that another build made against the same gates, with this machine's own program.
verify_natively() {
  local program=${TFLQ_TOOL:-build/bin/quantize_model}
  [[ -x $program ]] || { echo "There is no $program. Run scripts/example first." >&2; exit 2; }
  "$program" verify examples/fashion/model.tflite "$1" --data examples/fashion/eval.npz \
    "${example_gates[@]}"
}

# configure FOLDER [CMAKE_ARGUMENT...]. A folder keeps the generator that it was made with.
# Unless an argument says otherwise, a missing library is an error and not a download.
configure() {
  local generator=(-G Ninja)
  [[ ! -f $1/CMakeCache.txt ]] || generator=()
  cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING -DTFLQ_WERROR="${TFLQ_WERROR:-OFF}" \
    -DTFLQ_FETCH=none "${@:2}"
}
