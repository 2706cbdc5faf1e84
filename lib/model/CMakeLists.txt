swav_module(model WHOLE PUBLIC swav::distributed swav::image swav::nn swav::weights)
