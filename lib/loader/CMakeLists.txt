swav_module(loader PUBLIC swav::dataset)
