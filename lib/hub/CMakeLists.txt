swav_module(hub
  PUBLIC swav::base
  PRIVATE swav::remote CURL::libcurl OpenSSL::Crypto)
