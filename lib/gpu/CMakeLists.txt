swav_module(gpu SOURCES architectures.cpp gpu.cpp PUBLIC swav::torch PRIVATE swav::base ${CMAKE_DL_LIBS})
