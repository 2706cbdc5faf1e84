swav_module(export PUBLIC swav::outputs PRIVATE swav::hub)
