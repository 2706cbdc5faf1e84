swav_test(features LINK swav::tiny_run swav::features)
