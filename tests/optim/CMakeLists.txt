swav_test(optim SOURCES muon_test.cpp optimiser_test.cpp schedule_test.cpp LINK swav::optim)
