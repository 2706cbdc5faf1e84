swav_module(fit PUBLIC swav::embed)
