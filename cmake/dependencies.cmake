find_package(Threads REQUIRED)
find_package(OpenCV 4 REQUIRED COMPONENTS core imgproc imgcodecs features2d calib3d)
find_package(hwy REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)  # It comes with libcurl.

# pip's PyTorch has fmt's headers among its own, and two versions of them must not meet.
if(EXISTS ${TORCH_ROOT}/version.py AND EXISTS ${TORCH_ROOT}/include/fmt)
  add_library(pip_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/pip_fmt.cpp)
  add_library(fmt::fmt ALIAS pip_fmt)
  target_include_directories(pip_fmt SYSTEM PUBLIC ${TORCH_ROOT}/include)
else()
  find_package(fmt REQUIRED)
endif()

# A system's GDCM, or the static one of packaging/build-gdcm, whose parts come after their users.
find_path(GDCM_INCLUDE_DIR gdcmReader.h HINTS ${GDCM_ROOT}/include PATH_SUFFIXES gdcm-3.2 gdcm-3.0
  CMAKE_FIND_ROOT_PATH_BOTH REQUIRED)
add_library(swav::gdcm INTERFACE IMPORTED)
target_include_directories(swav::gdcm INTERFACE ${GDCM_INCLUDE_DIR})
foreach(part MSFF DICT IOD DSED Common jpeg8 jpeg12 jpeg16 charls uuid)
  find_library(GDCM_${part}_LIBRARY gdcm${part} HINTS ${GDCM_ROOT}/lib CMAKE_FIND_ROOT_PATH_BOTH)
  if(GDCM_${part}_LIBRARY)
    target_link_libraries(swav::gdcm INTERFACE ${GDCM_${part}_LIBRARY})
  endif()
endforeach()
if(GDCM_MSFF_LIBRARY MATCHES "\\.a$")
  find_library(OPENJPEG_ARCHIVE libopenjp2.a REQUIRED)  # A static GDCM takes no other.
  find_library(EXPAT_LIBRARY expat REQUIRED)
  target_link_libraries(swav::gdcm INTERFACE ${OPENJPEG_ARCHIVE} ${EXPAT_LIBRARY} ZLIB::ZLIB)
endif()

# glibc has iconv built in, but the header of a separate libiconv hides it.
find_library(ICONV_LIBRARY iconv)
add_library(swav::iconv INTERFACE IMPORTED)
target_link_libraries(swav::iconv INTERFACE $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)

# swav_find(NAME HEADER) defines swav::NAME for a C library that may come without a CMake package.
function(swav_find name header)
  string(TOUPPER ${name} variable)
  find_path(${variable}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name} REQUIRED)
  find_library(${variable}_LIBRARY ${name} REQUIRED)
  add_library(swav::${name} INTERFACE IMPORTED)
  target_include_directories(swav::${name} INTERFACE ${${variable}_INCLUDE_DIR})
  target_link_libraries(swav::${name} INTERFACE ${${variable}_LIBRARY})
endfunction()

swav_find(utf8proc utf8proc.h)
swav_find(xxhash xxhash.h)
