# scripts/install puts the libraries in lib/swav-train, and a conda package has them in lib. After
# those come the ones that were linked with. The built program has the same search path: to change
# it on installing, CMake would pad it with empty entries, which stand for the working directory.
set_target_properties(swav-train PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib/swav-train/lib;$ORIGIN/../lib;${CMAKE_BUILD_RPATH}"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS swav-train DESTINATION bin)
install(DIRECTORY configs DESTINATION share/swav-train)
install(DIRECTORY scripts/slurm DESTINATION share/swav-train/scripts USE_SOURCE_PERMISSIONS)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions
  RENAME swav-train)

# Slurm runs a copy of a job script, which therefore cannot find its neighbours by itself.
install(CODE [[
  set(home "${CMAKE_INSTALL_PREFIX}/share/swav-train")
  string(REGEX REPLACE "([\\$`\"}])" "\\\\\\1" quoted "${home}")
  foreach(name one-node many-nodes)
    set(script "$ENV{DESTDIR}${home}/scripts/slurm/${name}.sbatch")
    file(READ "${script}" text)
    string(REPLACE "SWAV_ROOT:-.}" "SWAV_ROOT:-${quoted}}" text "${text}")
    file(WRITE "${script}" "${text}")
  endforeach()
]])
