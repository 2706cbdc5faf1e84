swav_module(gpu SOURCES gpu.cpp PUBLIC swav::torch PRIVATE swav::base ${CMAKE_DL_LIBS})
