# The libraries inside the wheel. They are apart from the compiler so that none of its own is found.
channels: [conda-forge, nodefaults]
dependencies:
  - libjpeg-turbo=3
  - libpng=1.6
  - libtiff=4.7.1
  - lerc=4.0.0=h27087fc_0 # Later builds need a newer libstdc++ than glibc 2.28's systems have.
  - libwebp-base=1
  - libavif=1
  - zlib=1
  - openjpeg=2
  - expat=2
  - libhwy=1
  - cli11=2.7
  - yaml-cpp-static=0.8
  - nlohmann_json=3.12
  - xxhash=0.8
  - libutf8proc=2
  - libcurl=8
  - pugixml=1
