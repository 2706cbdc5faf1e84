#pragma once

namespace swav::launch {

// Makes the signals of keyboards, terminals and schedulers request a stop instead of ending the
// process, and ignores SIGPIPE. Call it first in main. Launchers repeat signals, so a second one
// changes nothing.
void catch_stop_signals();

// Whether one has arrived. Ranks must decide together: see World::agree.
bool stop_requested();

// Throws Interrupted if so. It is for work that no other rank takes part in.
void throw_if_stopped();

// Keeps those signals pending, across exec too, until the next catch_stop_signals().
void defer_stop_signals();

}  // namespace swav::launch
