swav_test(eval LINK swav::eval)

add_executable(bench-kmeans kmeans_benchmark.cpp)
set_target_properties(bench-kmeans PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(bench-kmeans PRIVATE swav::eval)

# The comparisons with pycocotools run it.
add_executable(coco-scores coco_scores.cpp)
set_target_properties(coco-scores PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(coco-scores PRIVATE swav::eval)
