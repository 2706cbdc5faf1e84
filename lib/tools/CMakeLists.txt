swav_module(tools
  PUBLIC swav::train
  PRIVATE swav::hub)

# Its work is done by the modules below it, and -O2 nearly doubles the longest compile.
if(NOT SWAV_SANITIZE)
  target_compile_options(swav_tools PRIVATE -O1)
endif()
