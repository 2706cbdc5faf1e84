swav_test(loader LINK swav::loader swav::test_folders)
