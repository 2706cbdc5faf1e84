swav_test(formats LINK swav::formats)
