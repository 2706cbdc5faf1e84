# A conda package for CPUs: rattler-build build --recipe packaging/recipe.yaml --channel conda-forge
package:
  name: swav-train
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  script:
    - packaging/build-gdcm "$PWD/build/gdcm" "$PREFIX"
    - cmake -B build/conda -G Ninja $CMAKE_ARGS -DGDCM_ROOT="$PWD/build/gdcm" -DCMAKE_INSTALL_PREFIX="$PREFIX"
    - cmake --build build/conda --parallel "$CPU_COUNT"
    - cmake --install build/conda

requirements:
  build:
    - gxx_linux-64 14.*
    - sysroot_linux-64 2.28.*
    - cmake
    - ninja
    - unearth
  host:
    - libtorch 2.10.* cpu_mkl*
    - libopencv 4.13.* headless*
    - libjpeg-turbo 3.*
    - libpng 1.6.*
    - libtiff 4.*
    - libhwy 1.*
    - libiconv
    - cli11 2.7.*
    - yaml-cpp 0.8.*
    - fmt 12.*
    - nlohmann_json 3.12.*
    - xxhash 0.8.*
    - libutf8proc 2.*
    - libcurl 8.*
    - openssl 3.*
    - pugixml 1.*
    - openjpeg 2.*
    - expat 2.*
    - zlib
  run:
    - libopencv * headless*

tests:
  - script:
      - swav-train shapes -o shapes
      - swav-train demo data.path=shapes/train train.length=2steps

about:
  summary: Pretrains image backbones on unlabelled images, from scratch or from a teacher
  license: MIT
  license_file: LICENSE
