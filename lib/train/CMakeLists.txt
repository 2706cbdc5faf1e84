swav_module(train
  PUBLIC swav::checkpoint swav::device swav::features swav::methods swav::monitor swav::optim)
