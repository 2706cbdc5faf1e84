#include "launch/placement.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/slurm.h"
#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

const Variables slurm_step = {{"SLURM_JOB_ID", "812"},
                              {"SLURM_STEP_ID", "0"},
                              {"SLURM_NTASKS", "25"},
                              {"SLURM_STEP_NUM_TASKS", "25"},
                              {"SLURM_PROCID", "23"},
                              {"SLURM_LOCALID", "11"},
                              {"SLURM_NODEID", "1"},
                              {"SLURM_STEP_TASKS_PER_NODE", "12(x2),1"},
                              {"SLURM_STEP_NODELIST", "n[008-010]"},
                              {"SLURM_JOB_NODELIST", "n[007-010]"}};
const Variables open_mpi = {{"OMPI_COMM_WORLD_SIZE", "4"},
                            {"OMPI_COMM_WORLD_RANK", "3"},
                            {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
                            {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}};
const Variables torchrun = {{"RANK", "5"},
                            {"WORLD_SIZE", "8"},
                            {"LOCAL_RANK", "1"},
                            {"LOCAL_WORLD_SIZE", "4"},
                            {"MASTER_ADDR", "head"},
                            {"MASTER_PORT", "4000"},
                            {"TORCHELASTIC_USE_AGENT_STORE", "True"}};

// Earlier sets win.
launch::Placement place(std::initializer_list<Variables> sets) {
  Variables all;
  for (const Variables& set : sets) all.insert(set.begin(), set.end());
  return launch::find_placement(environment_of(all));
}

std::string summary(const launch::Placement& p) {
  return fmt::format("{} {}/{} {}/{} {}", p.launcher, p.rank, p.size, p.local_rank, p.local_size,
                     p.store.host);
}

TEST_CASE("the innermost launcher decides a rank's place") {
  CHECK(summary(place({})) == " 0/1 0/1 ");
  CHECK(summary(place({slurm_step})) == "srun 23/25 11/12 n008");
  CHECK(summary(place({slurm_step, open_mpi})) == "mpirun 3/4 1/2 n007");
  CHECK(summary(place({slurm_step, open_mpi, torchrun})) == "torchrun 5/8 1/4 head");
  CHECK(summary(place({slurm_step, {{"WORLD_SIZE", "25"}, {"MASTER_ADDR", "ib0"}}})) ==
        "srun 23/25 11/12 ib0");
  CHECK(place({torchrun}).store.is_external);
}

TEST_CASE("ranks on one node meet on loopback unless torchrun serves the store") {
  CHECK(place({{{"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}}, open_mpi}).store.host == "127.0.0.1");
  CHECK(place({{{"LOCAL_WORLD_SIZE", "8"}}, torchrun}).store.host == "head");
}

TEST_CASE("a Slurm step's port depends on the step and not on the task") {
  const int port = place({slurm_step}).store.port;
  CHECK(place({{{"SLURM_PROCID", "13"}}, slurm_step}).store.port == port);
  CHECK(place({{{"SLURM_STEP_ID", "1"}}, slurm_step}).store.port != port);
  CHECK(place({{{"MASTER_PORT", "1234"}}, slurm_step}).store.port == 1234);
}

TEST_CASE("an allocation of several tasks without srun is diagnosed") {
  const auto diagnosis = ContainsSubstring("not started by srun");
  CHECK_THROWS_WITH(place({{{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}}), diagnosis);
  CHECK_THROWS_WITH(place({{{"SLURM_JOB_NUM_NODES", "2"}}}), diagnosis);
  CHECK_THROWS_WITH(place({{{"SLURM_STEP_ID", "4294967290"}}, slurm_step}), diagnosis);
  CHECK(place({{{"SLURM_NTASKS", "1"}, {"SLURM_PROCID", "0"}}}).size == 1);
}

TEST_CASE("a step's shell is told from an srun that is typed in it by the terminal") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || unlockpt(terminal) != 0) SKIP("there are no pseudo-terminals");
  const auto place_under = [](const std::string& stream) {
    const Process task({"sh", "-c", R"(exec 2>"$0" && exec sleep 60)", stream});
    REQUIRE(eventually(
        [&] { return read_file(fmt::format("/proc/{}/comm", task.pid())) == "sleep\n"; }));
    return place({{{"SLURM_PTY_PORT", "40000"}, {"SLURM_TASK_PID", std::to_string(task.pid())}},
                  slurm_step});
  };
  CHECK_THROWS_WITH(place_under(ptsname(terminal)), ContainsSubstring("not started by srun"));
  CHECK(summary(place_under("/dev/null")) == "srun 23/25 11/12 n008");
  close(terminal);
}

TEST_CASE("broken launch variables are named") {
  CHECK_THROWS_WITH(place({{{"RANK", "8"}}, torchrun}), ContainsSubstring("RANK must be"));
  CHECK_THROWS_WITH(place({{{"MASTER_PORT", "80x"}}, torchrun}), ContainsSubstring("'80x'"));
  CHECK_THROWS_WITH(place({{{"WORLD_SIZE", "2"}}}), ContainsSubstring("RANK is not set"));
  CHECK_THROWS_WITH(place({open_mpi}), ContainsSubstring("-x MASTER_ADDR"));
}

TEST_CASE("Slurm's host lists and task counts are read") {
  using launch::slurm::first_host;
  using launch::slurm::tasks_on_node;
  CHECK(first_host("a,b,c") == "a");
  CHECK(first_host("lx[15,18,32-33],b") == "lx15");
  CHECK(first_host("rack[0-63]_blade[04-41]") == "rack0_blade04");
  CHECK(first_host("tux[2,1-2]") == "tux2");
  CHECK(first_host("unit[0-31]rack") == "unit0rack");
  for (const char* list : {"", "n[1", "n[]"}) CHECK_THROWS_AS(first_host(list), InputError);
  CHECK(tasks_on_node("2(x3),16", 2) == 2);
  CHECK(tasks_on_node("2(x3),16", 3) == 16);
  CHECK_THROWS_AS(tasks_on_node("2(x3),16", 4), InputError);
  CHECK_THROWS_AS(tasks_on_node("x", 0), InputError);
}

TEST_CASE("a rank finds its GPU, and knows when Slurm gave the job some") {
  const launch::Placement third{.local_rank = 2};
  CHECK(third.gpu_index(8) == 2);
  CHECK(third.gpu_index(1) == 0);
  CHECK(launch::allocation_has_gpus(environment_of({{"SLURM_JOB_GPUS", "0"}})));
  CHECK(launch::allocation_has_gpus(environment_of({{"SLURM_GPUS_ON_NODE", "4"}})));
  CHECK_FALSE(launch::allocation_has_gpus(environment_of({{"SLURM_GPUS_ON_NODE", "0"}})));
  CHECK_FALSE(launch::allocation_has_gpus(environment_of(slurm_step)));
}

}  // namespace
}  // namespace swav::test
