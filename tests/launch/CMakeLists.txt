swav_test(launch LINK swav::launch)
