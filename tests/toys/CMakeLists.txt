# The program with three more files, none of which any other file knows of.
add_executable(toy-train backbone.cpp method.cpp task.cpp $<TARGET_OBJECTS:swav-train>)
set_target_properties(toy-train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(toy-train PRIVATE $<TARGET_PROPERTY:swav-train,LINK_LIBRARIES> swav::torch)

swav_test(toys LINK swav::tiny_run)
add_dependencies(test-toys toy-train)
