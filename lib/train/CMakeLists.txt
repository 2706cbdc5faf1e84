swav_module(train
  SOURCES advice.cpp benchmark.cpp broken_images.cpp changes.cpp dry_run.cpp evaluations.cpp job.cpp journal.cpp
    learner.cpp loop.cpp memory_check.cpp network.cpp run_folder.cpp settings.cpp starter.cpp
    statistics.cpp
  PUBLIC swav::checkpoint swav::device swav::features swav::methods swav::monitor swav::optim)
