#pragma once

#include "tools/starter/rates.h"

// The rules of `init --task`. docs/tasks.md has their reasons.
namespace swav::tools {

std::vector<std::string> task_names();
bool is_dense_task(std::string_view task);

// The sides at which a dense task's model may see a whole image, the largest first.
std::vector<int> dense_sides(const StarterInputs& inputs);

// The head and its crops. `side` is one of those, and `size` is the crop that any other task takes.
void sketch_task(Draft& draft, const StarterInputs& inputs, int side, int size);

// The modules of a task's head.
std::vector<std::string> head_modules(const train::Settings& settings);

}  // namespace swav::tools
