add_library(kernel_cases OBJECT
  each_body.cpp add_norm_test.cpp attention_test.cpp batch_norm_test.cpp normalise_test.cpp
  optimiser_test.cpp pixel_loss_test.cpp sinkhorn_test.cpp swapped_loss_test.cpp trials_test.cpp)
target_link_libraries(kernel_cases PUBLIC swav::ops swav::thread_ranks Catch2::Catch2WithMain)

swav_test(ops SOURCES convolution_test.cpp cpu_candidates.cpp kernel_choice_test.cpp threads_test.cpp
  LINK kernel_cases swav::highway)

# It is where the program is, since it loads the same library. Catch2 exits with 4 when it skipped
# everything.
add_executable(test-gpu gpu_candidates.cpp)
set_target_properties(test-gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(test-gpu PRIVATE kernel_cases swav::gpu)
add_test(NAME "gpu: the CUDA kernels pass the operations' tests" COMMAND test-gpu)
set_tests_properties("gpu: the CUDA kernels pass the operations' tests" PROPERTIES SKIP_RETURN_CODE 4)
