find_package(JPEG REQUIRED GLOBAL)
find_package(TIFF 4.5 REQUIRED GLOBAL)

# FindPNG insists on zlib's development files, which a shared libpng does not need.
find_path(PNG_INCLUDE_DIR png.h REQUIRED)
find_library(PNG_LIBRARY NAMES png16 png REQUIRED)

add_library(swav::codecs INTERFACE IMPORTED GLOBAL)
target_include_directories(swav::codecs INTERFACE ${PNG_INCLUDE_DIR})
target_link_libraries(swav::codecs INTERFACE
  JPEG::JPEG ${PNG_LIBRARY} TIFF::TIFF
  opencv_core opencv_imgcodecs opencv_imgproc opencv_features2d opencv_calib3d)

swav_module(image
  PUBLIC swav::base swav::config swav::image_kernels
  PRIVATE swav::codecs swav::gdcm pugixml::pugixml ZLIB::ZLIB)
target_compile_options(swav_image PRIVATE -fopenmp-simd -fno-trapping-math)
