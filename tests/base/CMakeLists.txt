swav_test(base SOURCES files_test.cpp input_file_test.cpp random_test.cpp text_test.cpp LINK swav::base)
