# Of lib/distributed it needs only group.h, so the sanitizers' builds do without c10d.
swav_module(checkpoint PUBLIC swav::formats swav::config swav::state)
