add_executable(dist-scenario scenario.cpp)
set_target_properties(dist-scenario PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(dist-scenario PRIVATE swav::distributed)

swav_test(distributed LINK swav::distributed swav::tiny_run)
add_dependencies(test-distributed dist-scenario)
