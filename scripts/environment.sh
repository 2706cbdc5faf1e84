# shellcheck shell=bash
# Sourced by the other scripts: installs the environments under environments/ and enters them.
#
# They live in $SWAV_HOME (default ~/.cache/swav-train), each in a folder named after its file's
# contents, so checkouts share them and an upgrade never changes the libraries under a running job.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
swav_home=${SWAV_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/swav-train}

fail() {
  echo "error: $*" >&2
  exit 2
}

# Tests start ranks of their own, and must not take an allocation around them for theirs.
forget_slurm() { unset "${!SLURM_@}"; }

fingerprint() { grep -hv '^#' "$@" | sha256sum | cut -c1-8; }

# nproc would answer with OMP_NUM_THREADS.
processors() { env -u OMP_NUM_THREADS nproc; }

build_jobs() { echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$(processors)}"; }

# install_once NAME COMMAND...: prints the folder NAME of $SWAV_HOME. If that is not complete, COMMAND
# fills it first, with the folder as its first argument.
install_once() {
  local prefix
  mkdir -p "$swav_home" || fail "cannot create $swav_home; set SWAV_HOME to a folder of your own"
  prefix=$(realpath "$swav_home/$1")
  (
    flock 9 2>/dev/null || true # Some cluster file systems have no locks.
    [[ -e $prefix/.complete ]] && exit
    echo "Installing $prefix" >&2
    rm -rf "$prefix"
    "$2" "$prefix" "${@:3}" >&2 || fail "could not install $prefix"
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || return
  echo "$prefix"
}

create_installer() {
  python3 -I -m venv "$1" && "$1/bin/python" -I -m pip install --quiet 'py-rattler==0.30.*' 'pyyaml==6.*'
}

# installer ARGUMENT...: runs micromamba, mamba or conda, or else a stand-in that needs only python3.
installer() {
  local program
  for program in micromamba mamba conda; do
    if type -P "$program" >/dev/null; then
      command "$program" "$@"
      return
    fi
  done
  program=$(install_once "installer-$(fingerprint <(declare -f create_installer))" create_installer) ||
    fail "the dependencies come from conda-forge. That takes one of micromamba, mamba and conda on PATH,
or python3 3.10 or later with its venv module (on Debian and Ubuntu: apt install python3-venv)."
  "$program/bin/python" -I "$root/scripts/installer.py" --cache "$swav_home/packages" "$@"
}

create_environment() {
  local prefix=$1 name=$2
  # Login nodes and CI have no driver, and the solver would refuse CUDA packages there.
  [[ $name == cuda* ]] && export CONDA_OVERRIDE_CUDA=${name#cuda}.9
  (
    flock 8 2>/dev/null || true # Installers share a cache of packages.
    installer env create --yes --quiet --prefix "$prefix" --file "$root/environments/$name.yaml"
  ) 8>"$swav_home/packages.lock"
}

# install_environment NAME: installs environments/NAME.yaml if need be, and prints its folder.
install_environment() {
  install_once "$1-$(fingerprint "$root/environments/$1.yaml")" create_environment "$1"
}

# use_environment NAME: installs it, puts its programs on PATH and sets SWAV_PREFIX to its folder.
use_environment() {
  SWAV_PREFIX=$(install_environment "$1") || exit
  export SWAV_PREFIX PATH=$SWAV_PREFIX/bin:$PATH
}

create_gdcm() (
  local dependencies
  dependencies=$(install_environment "$3") || exit
  use_environment "$2"
  "$root/packaging/build-gdcm" "$1" "$dependencies"
)

# install_gdcm TOOLS LIBRARIES: prints the folder of a GDCM that is built with those environments.
install_gdcm() {
  install_once "gdcm-$(fingerprint "$root/packaging/build-gdcm" "$root/environments/$1.yaml" "$root/environments/$2.yaml")" \
    create_gdcm "$@"
}

# build_in FOLDER OPTION...: runs the build tool there, once no other is running.
build_in() (
  flock 9 2>/dev/null || true
  cmake --build "$@"
) 9>"$1.lock"

# configure_folder FOLDER PRESET [OPTION...]: runs CMake, afresh if the environment or an option is new.
configure_folder() {
  local folder=$1 settings
  settings=$(printf '%s\n' "$SWAV_PREFIX" "${@:3}")
  # Paths relative to the checkout let every clone share one compiler cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DIR=${CCACHE_DIR:-$swav_home/ccache}
  export CCACHE_SLOPPINESS=pch_defines,time_macros # Or it passes over precompiled headers.
  export CCACHE_DEPEND=1                           # A miss then costs no run of the preprocessor.
  if [[ $(cat "$folder/.environment" 2>/dev/null) != "$settings" ]]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    cmake -S "$root" -B "$folder" --preset "${@:2}" >"$folder/configure.log" 2>&1 ||
      fail "CMake failed:"$'\n'"$(cat "$folder/configure.log")"
    echo "$settings" >"$folder/.environment"
  fi
  build_in "$folder" --target build.ninja >"$folder/configure.log" 2>&1 ||
    fail "CMake failed:"$'\n'"$(cat "$folder/configure.log")"
}

# configure_preset PRESET ENVIRONMENT: makes build/PRESET ready to build with that environment.
configure_preset() {
  local gdcm
  gdcm=$(install_gdcm cpu cpu) || exit
  use_environment "$2"
  configure_folder "$root/build/$1" "$1" -DGDCM_ROOT="$gdcm"
}

# build_preset PRESET ENVIRONMENT TARGET...: builds those targets in build/PRESET.
build_preset() {
  configure_preset "$1" "$2"
  build_in "$root/build/$1" --parallel "$(build_jobs)" --target "${@:3}" >&2
}

# copy_for_cuda PROGRAM: copies build/cpu/PROGRAM into build/cuda, beside libswav-cuda.so, and has
# it load the libraries of that folder's environment, whose LibTorch has CUDA.
copy_for_cuda() {
  local from=$root/build/cpu/$1 to=$root/build/cuda/${1##*/}
  [[ $to -nt $from ]] && return
  "$(cat "$root/build/cpu/.environment")/bin/patchelf" --force-rpath \
    --set-rpath "$(cat "$root/build/cuda/.environment")/lib" --output "$to.new" "$from"
  chmod +x "$to.new"
  mv "$to.new" "$to"
}
