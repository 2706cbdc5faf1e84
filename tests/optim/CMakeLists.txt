swav_test(optim LINK swav::optim)
