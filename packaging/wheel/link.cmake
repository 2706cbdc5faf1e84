# Lets GCC 14's code run on the libstdc++ of a glibc 2.28 system. A symbol comes from the first file
# that has it, so what the old library lacks is copied in, and none is taken from LibTorch's copies.
foreach(archive libstdc++.a libgcc.a)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${archive}
    OUTPUT_VARIABLE file OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND newer_parts ${file})
endforeach()
add_link_options(-nostdlib++ ${OLD_LIBSTDCXX} ${newer_parts}
  LINKER:--exclude-libs=ALL,--as-needed,--gc-sections,--strip-all
  # <iostream> names this only to demand a libstdc++ that sets up the streams. libc10 sets them up.
  LINKER:--defsym=_ZSt21ios_base_library_initv=0)

find_package(libavif REQUIRED)  # The static OpenCV names its target without finding it.
