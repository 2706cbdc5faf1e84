swav_test(train LINK swav::tiny_run swav::train)

# The comparisons with lightly run it.
add_executable(record-steps record_steps.cpp)
set_target_properties(record-steps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(record-steps PRIVATE swav::tiny_run swav::train swav::tasks)
