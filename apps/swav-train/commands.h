#pragma once

#include <string>

#include <CLI/CLI.hpp>

// Each subcommand's file adds its flags, and a callback that does its work.
namespace swav::app {

void add_train(CLI::App& app);  // what runs when no subcommand is named
void add_bench(CLI::App& app);
void add_cluster(CLI::App& app);
void add_curate(CLI::App& app);
void add_embed(CLI::App& app);
void add_eval(CLI::App& app);
void add_export(CLI::App& app);
void add_fit(CLI::App& app);
void add_init(CLI::App& app);
void add_options(CLI::App& app);
void add_pack(CLI::App& app);
void add_predict(CLI::App& app);
void add_preview(CLI::App& app);
void add_recipes(CLI::App& app);
void add_report(CLI::App& app);
void add_scan(CLI::App& app);
void add_search(CLI::App& app);
void add_shapes(CLI::App& app);
void add_split(CLI::App& app);

std::string version_text();

}  // namespace swav::app
