swav_module(fit PUBLIC swav::embed swav::tasks)
