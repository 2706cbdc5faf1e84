swav_module(train PUBLIC swav::methods swav::monitor swav::optim)
