swav_test(device LINK swav::device swav::gpu)
