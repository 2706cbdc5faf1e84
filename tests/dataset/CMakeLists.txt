swav_module(test_folders SOURCES folders.cpp
  PUBLIC swav::dataset swav::test_pictures swav::test_support)
swav_test(dataset LINK swav::test_folders)
