if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SWAV_WERROR})

# Most of a source's compile time goes to LibTorch's and the standard library's headers, so each
# module is compiled as one. Its private names must therefore differ from file to file.
option(CMAKE_UNITY_BUILD "Compile the sources of a module together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# GCC takes each of those sources for a header.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")

# With no absolute path in an object, checkouts can share a compiler cache.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=>")

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # Bytes and roundings as on x86, so that a run's crops are the same on both. -Wno-psabi drops a
  # note about GCC 10.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsigned-char;-ffp-contract=off;-Wno-psabi>")
endif()
if(SWAV_SANITIZE)
  # Instrumented code takes several times as long to compile if it is also optimised.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${SWAV_SANITIZE};-fno-sanitize-recover=all;-g1;-O0>")
  add_link_options(-fsanitize=${SWAV_SANITIZE})
endif()
