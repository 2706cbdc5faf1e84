file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(swav-train ${sources})
set_target_properties(swav-train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/recipes SYMBOLIC)
target_compile_definitions(swav-train PRIVATE
  SWAV_VERSION="${PROJECT_VERSION}" SWAV_YAML_VERSION="${yaml-cpp_VERSION}")
target_link_libraries(swav-train PRIVATE
  swav::commands CLI11::CLI11 hwy::hwy opencv_core)
