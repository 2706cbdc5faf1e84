swav_module(curate PUBLIC swav::embed)

# The labelling page's files become string literals.
foreach(name IN ITEMS page.html page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS labelling/${name})
  file(READ labelling/${name} text)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"page(@text@)page\"" @ONLY)
endforeach()
target_include_directories(swav_curate PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
