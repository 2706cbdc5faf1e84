swav_module(distributed
  PUBLIC swav::config swav::gpu swav::launch)

# Searched last, so Gloo's own headers win where they are installed.
target_compile_options(swav_distributed PRIVATE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/gloo_declarations)
target_compile_definitions(swav_distributed PRIVATE USE_C10D_GLOO)
