swav_module(methods WHOLE PUBLIC swav::eval PRIVATE swav::optim)
