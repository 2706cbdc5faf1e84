# The CUDA kernels' own source, compiled for the host with sanitizers, under the operations' tests.
if(SWAV_SANITIZE)
  set(name "emulated: only the plain CPU build has the emulator")
  add_test(NAME ${name} COMMAND sh -c "exit 4")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 4)
  return()
endif()

set(CMAKE_UNITY_BUILD OFF)
include(${PROJECT_SOURCE_DIR}/kernels/cuda/sources.cmake)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

# emulate(NAME SOURCES...) defines an object library of .cu files.
function(emulate name)
  add_library(${name} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${sanitizers} -g1 -fno-strict-aliasing -Wno-unknown-pragmas)
  target_link_libraries(${name} PRIVATE swav::torch)
  set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endfunction()

set(sinkhorn ${PROJECT_SOURCE_DIR}/kernels/sinkhorn/cuda.cu)
list(REMOVE_ITEM cuda_kernel_sources ${sinkhorn})
emulate(emulated_others ${cuda_kernel_sources})

# The sanitizer cannot follow a jump between stacks, so the scheduler is built without it.
add_library(emulator_core OBJECT place.cpp simt.cpp sanitizer.cpp)
target_link_libraries(emulator_core PRIVATE swav::base)
set_source_files_properties(place.cpp simt.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_target_properties(emulator_core PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
add_library(emulator OBJECT simt_test.cpp candidates.cpp)
target_link_libraries(emulator PRIVATE kernel_cases)

# emulated_program(NAME SINKHORN_SOURCE) defines the program test-NAME.
function(emulated_program name source)
  emulate(${name}_sinkhorn ${source})
  add_executable(test-${name} $<TARGET_OBJECTS:${name}_sinkhorn>)
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test-${name} PRIVATE emulated_others emulator_core emulator kernel_cases)
  target_link_options(test-${name} PRIVATE ${sanitizers})
endfunction()

emulated_program(emulated ${sinkhorn})
add_test(NAME "emulated: the CUDA kernels pass the operations' tests" COMMAND test-emulated --rng-seed 1)

swav_test(steps SOURCES footprint_test.cpp launches_test.cpp steps_test.cpp
  LINK emulated_sinkhorn emulated_others emulator_core swav::stand_in swav::tiny_run swav::train)
target_link_options(test-steps PRIVATE ${sanitizers})

# A mutant is Sinkhorn with `right` replaced by `wrong`. Its tests must fail with `symptom`.
function(mutant name right wrong symptom)
  file(READ ${sinkhorn} source)
  string(REPLACE "${right}" "${wrong}" source "${source}")
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "${source}" @ONLY)
  emulated_program(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
  add_test(NAME "emulated: the ${name} mutant is caught" COMMAND test-${name} [sinkhorn] --rng-seed 1)
  set_tests_properties("emulated: the ${name} mutant is caught" PROPERTIES PASS_REGULAR_EXPRESSION "${symptom}")
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sinkhorn})
mutant(missing-barrier "__syncthreads()" "" "FAILED:.*max_error")
mutant(off-by-one "column < prototypes" "column <= prototypes" "AddressSanitizer: heap-buffer-overflow")
