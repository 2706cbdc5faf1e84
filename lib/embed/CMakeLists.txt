swav_module(embed PUBLIC swav::outputs)
