swav_test(base LINK swav::base)
