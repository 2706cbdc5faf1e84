swav_test(monitor LINK swav::monitor)
