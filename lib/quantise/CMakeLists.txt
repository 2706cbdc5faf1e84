swav_module(quantise PUBLIC swav::export swav::score)
