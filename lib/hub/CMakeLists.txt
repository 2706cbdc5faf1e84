swav_module(hub
  PUBLIC swav::base
  PRIVATE swav::launch CURL::libcurl OpenSSL::Crypto)
