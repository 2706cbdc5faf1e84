swav_module(score PUBLIC swav::train)
