swav_module(dataset PUBLIC swav::image)
