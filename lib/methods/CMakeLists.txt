swav_module(methods PUBLIC swav::eval)
