swav_module(remote
  PUBLIC swav::base swav::launch
  PRIVATE CURL::libcurl OpenSSL::Crypto pugixml::pugixml)
