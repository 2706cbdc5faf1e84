#pragma once

#include <string>

#include <CLI/CLI.hpp>

namespace swav::app {

// The Markdown of docs/reference/cli.md, from the declarations that --help prints too.
std::string command_reference(const CLI::App& app);

}  // namespace swav::app
