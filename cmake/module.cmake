# swav_module(NAME [SOURCES files] [PUBLIC libraries] [PRIVATE libraries]) defines the library
# swav::NAME. Its sources are by default all those under the current folder.
function(swav_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(swav_${name} STATIC ${arg_SOURCES})
  add_library(swav::${name} ALIAS swav_${name})
  target_include_directories(swav_${name} PUBLIC ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR})
  target_link_libraries(swav_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
