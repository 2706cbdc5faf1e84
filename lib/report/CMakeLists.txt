swav_module(report PUBLIC swav::predict swav::train)
