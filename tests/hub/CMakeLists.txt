swav_test(hub LINK swav::hub swav::launch)
