swav_module(storage PUBLIC swav::base)
