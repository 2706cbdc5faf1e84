swav_module(curate PUBLIC swav::embed)
