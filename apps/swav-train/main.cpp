#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <c10/util/Exception.h>

#include "apps/swav-train/commands.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/url.h"
#include "device/hardware.h"
#include "ops/threads.h"

namespace {

using namespace swav;

constexpr std::string_view footer = R"(Examples:
  swav-train init photos -o photos.yaml --pretrained && swav-train photos.yaml
  swav-train swav data.path=photos output=runs/photos
  swav-train swav data.path=photos train.length=50epochs --dry-run
  swav-train swav data.path=photos --nproc auto
  swav-train fit runs/photos labelled -o model.safetensors
  swav-train export model.safetensors -o model.onnx

`swav` is one of `swav-train recipes`. The same command again resumes.
`swav-train options` lists every config key.
Exit status: 0 finished, 1 failed, 2 bad usage, config or input, 75 stopped after saving,
by a signal or a server's outage.)";

// A shell leaves `~` alone in quotes, and after `--output=`. A URL's secrets go no further than
// here.
void tidy_paths(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    option->transform([is_output = option->check_lname("output")](const std::string& value) {
      if (is_output) require_local_output(value);
      return hide_secrets(expand_home(value));
    });
  }
  for (CLI::App* inner : command.get_subcommands({})) tidy_paths(*inner);
}

int run_command(int argc, char** argv) {
  CLI::App app("Self-supervised pretraining of image backbones, from scratch or from a teacher.",
               "swav-train");
  app.set_version_flag("--version", app::version_text, "Print this and its libraries' versions");
  app.require_subcommand(0, 1);
  app::add_init(app);
  app::add_preview(app);
  app::add_report(app);
  app::add_model_commands(app);
  app::add_scan(app);
  app::add_pack(app);
  app::add_export(app);
  app::add_bench(app);
  app::add_options(app);
  app::add_recipes(app);
  app::add_shapes(app);
  // Last, so that the subcommands inherit none of it.
  app::add_train(app);
  app.footer(std::string(footer));
  tidy_paths(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& exit) {
    return exit.get_exit_code();  // that of a job whose ranks have printed their own errors
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see --help", error.what());
  }
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
  return exit_status::finished;
}

int end_with(log::Level level, std::string_view message, int status) {
  log::write(level, message);
  return status;
}

int run_and_report(int argc, char** argv) {
  try {
    return run_command(argc, argv);
  } catch (const Interrupted& stop) {
    return end_with(log::Level::info, stop.what(), exit_status::stopped);
  } catch (const Unavailable& error) {
    return end_with(log::Level::error, error.what(), exit_status::stopped);
  } catch (const InputError& error) {
    return end_with(log::Level::error, error.what(), exit_status::bad_input);
  } catch (const c10::Error& error) {
    return end_with(log::Level::error, error.what_without_backtrace(), exit_status::failed);
  } catch (const std::exception& error) {
    return end_with(log::Level::error, error.what(), exit_status::failed);
  }
}

}  // namespace

int main(int argc, char** argv) {
  reserve_standard_streams();
  device::choose_spinning();
  ops::unpin_main_thread();
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error with a message.
  const int status = run_and_report(argc, argv);
  std::fflush(nullptr);
  std::_Exit(status);  // LibTorch would take a tenth of a second to unregister its operations.
}
