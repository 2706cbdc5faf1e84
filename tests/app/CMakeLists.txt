swav_test(app LINK swav::tiny_run swav::train)
