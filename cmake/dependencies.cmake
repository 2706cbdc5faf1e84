find_package(Threads REQUIRED)
find_package(OpenCV 4 REQUIRED COMPONENTS core imgproc imgcodecs features2d calib3d)
find_package(hwy REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
find_package(CLI11 REQUIRED)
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
