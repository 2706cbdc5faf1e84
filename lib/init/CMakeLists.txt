swav_module(init PUBLIC swav::train)
