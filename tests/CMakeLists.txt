find_package(Catch2 3 REQUIRED)
include(Catch)

# Tests spend their time in the product's code, and compile much faster unoptimised. A folder's files
# are compiled as one, so a file's variable may hide a constant of another.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-Wno-shadow;-Wshadow=local>")

include(${PROJECT_SOURCE_DIR}/cmake/prelude.cmake)

# swav_test(NAME [SOURCES ...] LINK ...) defines the program test-NAME and registers its cases. Its
# sources are by default the folder's *_test.cpp.
function(swav_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *_test.cpp)
  endif()
  add_executable(test-${name} ${arg_SOURCES})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test-${name} PRIVATE ${arg_LINK} swav::test_support Catch2::Catch2WithMain)
  catch_discover_tests(test-${name} TEST_PREFIX "${name}: " DISCOVERY_MODE PRE_TEST
    PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_preludes()
