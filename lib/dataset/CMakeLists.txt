swav_module(dataset PUBLIC swav::image PRIVATE swav::remote OpenSSL::Crypto pugixml::pugixml)
