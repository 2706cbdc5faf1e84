swav_module(outputs PUBLIC swav::eval)
