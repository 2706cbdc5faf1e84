swav_test(storage LINK swav::storage)
