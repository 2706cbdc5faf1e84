swav_module(dataset PUBLIC swav::image PRIVATE pugixml::pugixml)
