swav_module(stand_in SOURCES host_views.cpp runtime.cpp stand_in.cpp PUBLIC swav::torch)
swav_test(placement LINK swav::stand_in swav::tiny_run swav::commands)
