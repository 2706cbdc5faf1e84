swav_module(eval PUBLIC swav::device swav::model)
