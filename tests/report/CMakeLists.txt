swav_test(report LINK swav::tiny_run swav::report)
