swav_module(train PUBLIC swav::monitor swav::optim swav::outputs swav::tasks)
