swav_test(model LINK swav::export)
