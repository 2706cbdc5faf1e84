#include "tests/support/process.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/stopwatch.h"

namespace swav::test {

Process::Process(const Arguments& command, const Arguments& environment) {
  Arguments words = Arguments{"env", "SWAV_FEATURES=" + (captured_ / "features").string()} +
                    environment + command;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, captured_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 2, captured_.write("err", "").c_str(), O_WRONLY, 0);
  const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error("cannot start {}", command.at(0));
}

Process::~Process() {
  if (!running()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (status_ < 0) kill(pid_, number);
}

bool Process::running() {
  int raw = 0;
  if (status_ < 0 && waitpid(pid_, &raw, WNOHANG) == pid_) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
  return status_ < 0;
}

std::string Process::err() const { return read_file(captured_ / "err"); }

Outcome Process::wait(double seconds) {
  if (!eventually([&] { return !running(); }, seconds)) {
    throw Error("still running after {} s; it printed:\n{}", seconds, err());
  }
  return {status_, read_file(captured_ / "out"), err()};
}

Outcome run(const Arguments& command, const Arguments& environment) {
  return Process(command, environment).wait();
}

Arguments swav_train(const Arguments& arguments) {
  const char* other = std::getenv("SWAV_TEST_EXECUTABLE");
  return Arguments{other ? other : binary_dir() / "swav-train"} + arguments;
}

bool eventually(const std::function<bool()>& condition, double seconds) {
  const Stopwatch watch;
  while (!condition()) {
    if (watch.seconds() > seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace swav::test
