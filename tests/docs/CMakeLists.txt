find_program(SWAV_PYTHON python3)
foreach(part Links Commands)
  string(TOLOWER ${part} name)
  add_test(NAME "docs: ${name}"
    COMMAND ${SWAV_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py ${part})
  set_tests_properties("docs: ${name}" PROPERTIES
    TIMEOUT 600 ENVIRONMENT SWAV_BUILT_EXECUTABLE=$<TARGET_FILE:swav-train>)
  if(NOT SWAV_PYTHON)
    set_tests_properties("docs: ${name}" PROPERTIES DISABLED ON)
  endif()
endforeach()
