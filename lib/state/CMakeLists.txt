swav_module(state PUBLIC swav::torch)
