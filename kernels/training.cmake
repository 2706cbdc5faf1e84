# The training kernels' sources.
foreach(operation batch_norm normalise optimiser sinkhorn swapped_loss)
  list(APPEND cpu_kernel_sources ${CMAKE_CURRENT_LIST_DIR}/${operation}/cpu.cpp)
  list(APPEND cuda_kernel_sources ${CMAKE_CURRENT_LIST_DIR}/${operation}/cuda.cu)
endforeach()
