swav_module(predict PUBLIC swav::embed)
