swav_module(nn PUBLIC swav::formats swav::ops swav::state)
