swav_module(launch PUBLIC swav::base)
