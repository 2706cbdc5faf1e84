swav_module(dist
  PUBLIC swav::base swav::config swav::gpu)

# Searched last, so Gloo's own headers win where they are installed.
target_compile_options(swav_dist PRIVATE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/gloo_declarations)
target_compile_definitions(swav_dist PRIVATE USE_C10D_GLOO)
