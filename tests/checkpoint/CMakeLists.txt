swav_test(checkpoint LINK swav::checkpoint swav::thread_ranks)
