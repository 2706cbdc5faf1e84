swav_test(placement
  SOURCES host_views.cpp runtime.cpp stand_in.cpp stand_in_test.cpp tools_test.cpp training_test.cpp
  LINK swav::tiny_run swav::tools)
