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

find_installer() {
  local installer
  for installer in micromamba mamba conda; do
    type -P "$installer" && return
  done
  fail "the dependencies come from conda-forge, and none of micromamba, mamba and conda is on PATH.
micromamba is a single file and needs no root: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
}

# install_environment NAME: installs environments/NAME.yaml if need be, and prints its folder.
install_environment() {
  local name=$1 file=$root/environments/$1.yaml prefix installer
  prefix=$swav_home/$name-$(grep -v '^#' "$file" | sha256sum | cut -c1-8)
  mkdir -p "$swav_home" || fail "cannot create $swav_home; set SWAV_HOME to a folder of your own"
  (
    flock 9 2>/dev/null || true # Some cluster file systems have no locks.
    [[ -e $prefix/.complete ]] && exit
    installer=$(find_installer) || exit
    echo "Installing the $name environment into $prefix" >&2
    rm -rf "$prefix"
    # Login nodes and CI have no driver, and the solver would refuse CUDA packages there.
    [[ $name == cuda* ]] && export CONDA_OVERRIDE_CUDA=${name#cuda}.9
    "$installer" env create --yes --quiet --prefix "$prefix" --file "$file" >&2 ||
      fail "$installer could not install $file"
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || return
  realpath "$prefix"
}

# use_environment NAME: installs it, puts its programs on PATH and sets SWAV_PREFIX to its folder.
use_environment() {
  SWAV_PREFIX=$(install_environment "$1") || exit
  export SWAV_PREFIX PATH=$SWAV_PREFIX/bin:$PATH
}

# configure_preset PRESET ENVIRONMENT: makes build/PRESET ready to build with that environment.
configure_preset() {
  local folder=$root/build/$1
  use_environment "$2"
  # Paths relative to the checkout let every clone share one compiler cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DIR=${CCACHE_DIR:-$swav_home/ccache}
  if [[ $(cat "$folder/.environment" 2>/dev/null) != "$SWAV_PREFIX" ]]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    cmake -S "$root" --preset "$1" >"$folder/configure.log" 2>&1 ||
      fail "CMake failed:"$'\n'"$(cat "$folder/configure.log")"
    echo "$SWAV_PREFIX" >"$folder/.environment"
  fi
  cmake --build "$folder" --target build.ninja >"$folder/configure.log" 2>&1 ||
    fail "CMake failed:"$'\n'"$(cat "$folder/configure.log")"
}

# build_preset PRESET ENVIRONMENT TARGET...: builds those targets in build/PRESET.
build_preset() {
  configure_preset "$1" "$2"
  cmake --build "$root/build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:3}" >&2
}
