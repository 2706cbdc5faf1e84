add_executable(read-values read_values.cpp)
set_target_properties(read-values PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(read-values PRIVATE swav::dataset)

# scripts/test sets SWAV_SOURCES to the environment that has MinIO, pydicom and nibabel.
foreach(name remote dicom nifti)
  add_test(NAME "sources: ${name}" WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND sh -c
    "[ -n \"$SWAV_SOURCES\" ] || exit 4; exec \"$SWAV_SOURCES/bin/python\" -B -m unittest ${name}_test")
  set_tests_properties("sources: ${name}" PROPERTIES
    TIMEOUT 600 SKIP_RETURN_CODE 4 ENVIRONMENT SWAV_TRAIN=$<TARGET_FILE:swav-train>)
endforeach()
