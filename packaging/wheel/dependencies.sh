# shellcheck shell=bash
# Sourced after scripts/environment.sh: what the wheel is built from, besides environments/.

# torch_release MINOR: the release that the program for that minor version is compiled against.
torch_release() {
  sed -n "s/^torch==\(${1//./\\.}\.[0-9]*\)$/\1/p" "${root:?}/packaging/wheel/torches.txt" | grep . ||
    fail "the wheel cannot be built for torch $1, only for $(torch_minors | xargs)"
}

torch_minors() { sed -nE 's/^torch==([0-9]+\.[0-9]+)\..*/\1/p' "$root/packaging/wheel/torches.txt"; }

create_torch() {
  local prefix=$1 release=$2 tools
  tools=$(install_environment wheel) &&
    "$tools/bin/python" -I -m venv --without-pip "$prefix" &&
    "$tools/bin/python" -I -m pip --python "$prefix/bin/python" install --quiet --no-compile \
      --root-user-action=ignore "torch==$release" numpy
}

# install_torch MINOR: prints the folder of a virtual environment with that torch.
install_torch() {
  local release
  release=$(torch_release "$1") || exit
  install_once "torch-$release-$(fingerprint "$root/environments/wheel.yaml")" create_torch "$release"
}

# pip_install_beside_torch PREFIX MINOR PACKAGE: makes a virtual environment that borrows that torch.
pip_install_beside_torch() {
  local prefix=$1 torch tools
  torch=$(install_torch "$2") && tools=$(install_environment wheel) || exit
  "$tools/bin/python" -I -m venv --clear "$prefix"
  echo "$torch"/lib/python3.??/site-packages >"$(echo "$prefix"/lib/python3.??/site-packages)/torch.pth"
  "$prefix/bin/python" -I -m pip install --quiet "$3"
}

create_opencv() (
  local prefix=$1 source=$1/source codecs
  use_environment wheel
  codecs=$(install_environment wheel-libraries) || exit
  # PyPI has OpenCV's source inside that of its Python package. pip would try to build that.
  python -I -m unearth opencv-python-headless==4.14.0.94 --no-binary --download "$source" >/dev/null || exit
  cd "$source" || exit
  sha256sum --check --quiet \
    <<<"4afa2ea1214453648be88259f035712454faa9039b686de7753569ba8eec1577 $(echo ./*.tar.gz)" || exit
  tar -xzf ./*.tar.gz --strip-components=1 --wildcards '*/opencv/*' || exit
  {
    CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ \
      cmake -S opencv -B build -G Ninja -C "$root/packaging/wheel/opencv.cmake" \
      -DCMAKE_PREFIX_PATH="$codecs" -DCMAKE_INSTALL_PREFIX="$prefix" &&
      cmake --build build --parallel "$(build_jobs)" --target install
  } >build.log 2>&1 || fail "OpenCV did not build; see $source/build.log"
  cp opencv/LICENSE "$prefix/share/licenses/opencv4/"
  rm -rf "$source"
)

# Prints the folder of a static OpenCV.
install_opencv() {
  install_once "opencv-$(fingerprint "$root"/environments/wheel{,-libraries}.yaml \
    "$root/packaging/wheel/opencv.cmake" <(declare -f create_opencv))" create_opencv
}
