swav_test(config LINK swav::config)
