swav_test(methods LINK swav::methods swav::thread_ranks swav::tiny_run)
