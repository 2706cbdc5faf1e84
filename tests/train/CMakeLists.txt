swav_test(train LINK swav::tiny_run swav::train)
