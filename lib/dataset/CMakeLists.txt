swav_module(dataset PUBLIC swav::image PRIVATE swav::remote pugixml::pugixml)
