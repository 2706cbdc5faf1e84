swav_module(image_kernels SOURCES color.cpp filter.cpp PRIVATE swav::highway)

# A fused multiply-add rounds differently, and only some instruction sets have one.
target_compile_options(swav_image_kernels PRIVATE -ffp-contract=off)
