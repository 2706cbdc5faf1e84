swav_test(device LINK swav::device)
