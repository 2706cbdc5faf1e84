swav_test(methods LINK swav::methods swav::tiny_run)
