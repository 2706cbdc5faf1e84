swav_module(tasks WHOLE PUBLIC swav::methods)
