#include "launch/supervisor.h"
#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

const Variables one_task_a_node = {{"SLURM_STEP_NUM_TASKS", "3"},
                                   {"SLURM_PROCID", "2"},
                                   {"SLURM_LOCALID", "0"},
                                   {"SLURM_NODEID", "2"},
                                   {"SLURM_STEP_TASKS_PER_NODE", "1(x3)"},
                                   {"SLURM_STEP_NODELIST", "n[4-6]"},
                                   {"MASTER_PORT", "5000"}};

std::string plan(const launch::LaunchOptions& options, const Variables& variables = {}) {
  const auto first = launch::plan_launch(options, [] { return 8; }, environment_of(variables));
  if (!first) return "none";
  return fmt::format("{} from {} of {} at {}:{}", first->local_size, first->rank, first->size,
                     first->store.host, first->store.port);
}

TEST_CASE("the launch flags place a node's ranks") {
  CHECK(plan({}) == "none");
  CHECK(plan({.nproc = "auto"}) == "8 from 0 of 8 at 127.0.0.1:0");
  CHECK(plan({.nproc = "2", .master_addr = "head", .master_port = 7000}) ==
        "2 from 0 of 2 at 127.0.0.1:7000");
  CHECK(plan({.nproc = "2", .nnodes = 3, .node_rank = 1, .master_addr = "head"}) ==
        "2 from 2 of 6 at head:29500");
  CHECK(plan({.nproc = "2", .nnodes = 3, .node_rank = 1},
             {{"MASTER_ADDR", "head"}, {"MASTER_PORT", "7000"}}) == "2 from 2 of 6 at head:7000");
}

TEST_CASE("Slurm places the nodes when the flags do not") {
  CHECK(plan({.nproc = "4"}, one_task_a_node) == "4 from 8 of 12 at n4:5000");
  CHECK(plan({.nproc = "4"}, {{"SLURM_NTASKS", "4"}}) == "4 from 0 of 4 at 127.0.0.1:0");
  CHECK_THROWS_WITH(plan({.nproc = "4"}, {{"SLURM_JOB_NUM_NODES", "2"}}),
                    ContainsSubstring("srun"));
  CHECK_THROWS_WITH(plan({.nnodes = 2}, one_task_a_node), ContainsSubstring("runs on 3 nodes"));
}

TEST_CASE("a supervisor's child finds the place it was given, and launches nothing") {
  Variables variables = one_task_a_node;
  const launch::Placement given{
      .rank = 9, .size = 12, .local_rank = 1, .local_size = 4, .store = {"n4", 5001}};
  for (const std::string& entry : launch::variables_for(given)) {
    variables[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  }
  CHECK(launch::variables_for(launch::find_placement(environment_of(variables))) ==
        launch::variables_for(given));
  CHECK(plan({.nproc = "4"}, variables) == "none");
}

TEST_CASE("impossible launch flags are refused") {
  CHECK_THROWS_WITH(plan({.nproc = "0"}), ContainsSubstring("--nproc must be"));
  CHECK_THROWS_WITH(plan({.nproc = "two"}), ContainsSubstring("'two'"));
  CHECK_THROWS_WITH(plan({.nnodes = 2}), ContainsSubstring("needs --master-addr"));
  CHECK_THROWS_WITH(plan({.nnodes = 2, .node_rank = 2}), ContainsSubstring("--node-rank must be"));
  CHECK_THROWS_WITH(plan({.master_port = 70'000}), ContainsSubstring("--master-port must be"));
  CHECK_THROWS_WITH(plan({.max_restarts = -1}), ContainsSubstring("--max-restarts must be"));
  CHECK_THROWS_WITH(
      plan({.nproc = "2"}, {{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "2"}}),
      ContainsSubstring("torchrun already starts 2 processes"));
}

}  // namespace
}  // namespace swav::test
