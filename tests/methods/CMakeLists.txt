swav_test(methods LINK swav::tasks swav::thread_ranks swav::tiny_run)
