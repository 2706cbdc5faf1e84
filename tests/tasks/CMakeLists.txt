swav_test(tasks LINK swav::tasks swav::thread_ranks)
