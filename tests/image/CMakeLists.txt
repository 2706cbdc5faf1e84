swav_module(test_pictures SOURCES encoders.cpp pictures.cpp PUBLIC swav::image swav::codecs
  swav::test_support)
swav_test(image LINK swav::test_pictures swav::highway)
