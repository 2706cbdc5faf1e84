find_package(JPEG REQUIRED GLOBAL)
find_package(TIFF 4.5 REQUIRED GLOBAL)

# FindPNG insists on zlib's development files, which a shared libpng does not need.
find_path(PNG_INCLUDE_DIR png.h REQUIRED)
find_library(PNG_LIBRARY NAMES png16 png REQUIRED)

add_library(swav::codecs INTERFACE IMPORTED GLOBAL)
target_include_directories(swav::codecs INTERFACE ${PNG_INCLUDE_DIR})
target_link_libraries(swav::codecs INTERFACE
  JPEG::JPEG ${PNG_LIBRARY} TIFF::TIFF opencv_core opencv_imgcodecs opencv_imgproc)

swav_module(data
  SOURCES
    balance.cpp cache.cpp crop.cpp decode.cpp format.cpp image_set.cpp layout.cpp loader.cpp
    options.cpp pack.cpp pairs.cpp renderer.cpp sampler.cpp shapes.cpp survey.cpp worker.cpp
    codecs/depth.cpp codecs/headers.cpp codecs/jpeg.cpp codecs/jpeg_entropy.cpp
    codecs/jpeg_reduced.cpp codecs/opencv.cpp codecs/png.cpp codecs/pnm.cpp codecs/tiff.cpp
    sources/census.cpp sources/dialect.cpp sources/folder.cpp
    sources/listing.cpp sources/name_list.cpp sources/path_list.cpp sources/shards.cpp
    sources/table.cpp sources/tar.cpp
  PUBLIC swav::base swav::config swav::image_kernels
  PRIVATE swav::codecs)
