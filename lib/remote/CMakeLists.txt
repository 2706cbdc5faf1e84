swav_module(remote
  PUBLIC swav::launch swav::storage
  PRIVATE CURL::libcurl OpenSSL::Crypto pugixml::pugixml)
