#pragma once

#include <memory>
#include <string>
#include <utility>

#include <CLI/CLI.hpp>

namespace swav::app {

void add_train(CLI::App& app);  // what runs when no subcommand is named
void add_model_commands(CLI::App& app);
void add_bench(CLI::App& app);
void add_export(CLI::App& app);
void add_init(CLI::App& app);
void add_options(CLI::App& app);
void add_pack(CLI::App& app);
void add_preview(CLI::App& app);
void add_recipes(CLI::App& app);
void add_report(CLI::App& app);
void add_scan(CLI::App& app);
void add_shapes(CLI::App& app);

std::string version_text();

// The Markdown of docs/reference/cli.md, from the declarations that --help prints too.
std::string command_reference(const CLI::App& app);

// Adds a subcommand that calls `run`. Returns it with its arguments, for its flags to fill.
template <typename Arguments>
std::pair<CLI::App&, Arguments&> add_command(CLI::App& app, const char* name,
                                             const char* description, auto run) {
  const auto arguments = std::make_shared<Arguments>();
  return {*app.add_subcommand(name, description)->callback([=] { run(*arguments); }), *arguments};
}

void add_images(CLI::App& command, auto& field) {
  command.add_option("IMAGES", field, "A folder, a table, shards, a glob or one image")->required();
}

void add_output(CLI::App& command, auto& field, const char* kind, const char* description) {
  command.add_option("-o,--output", field, description)->type_name(kind)->required();
}

// A number in a range, whose default --help shows.
template <typename T>
CLI::Option* add_number(CLI::App& command, const char* name, auto& field, T least, T most,
                        const char* description) {
  return command.add_option(name, field, description)
      ->check(CLI::Range(least, most))
      ->capture_default_str();
}

}  // namespace swav::app
