# swav_module(NAME [WHOLE] [SOURCES files] [PUBLIC libraries] [PRIVATE libraries]) defines the library
# swav::NAME. Its sources are by default all those under the current folder. WHOLE links all of
# it, even if nothing refers to it, which the entries of a Registry need.
function(swav_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg WHOLE "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(swav_${name} STATIC ${arg_SOURCES})
  if(arg_WHOLE)
    add_library(swav::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(swav::${name} INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,swav_${name}>)
  else()
    add_library(swav::${name} ALIAS swav_${name})
  endif()
  target_include_directories(swav_${name} PUBLIC ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR})
  target_link_libraries(swav_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
