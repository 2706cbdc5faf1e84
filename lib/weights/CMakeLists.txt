swav_module(weights PUBLIC swav::checkpoint PRIVATE swav::hub)
