swav_module(checkpoint
  SOURCES
    checkpoint.cpp format.cpp pickle.cpp pytorch_reader.cpp pytorch_writer.cpp run_lock.cpp
    safetensors.cpp store.cpp tensors.cpp transfer.cpp untrusted_file.cpp weights.cpp zip.cpp
  PUBLIC swav::base swav::config swav::dist swav::state
  PRIVATE nlohmann_json::nlohmann_json)
