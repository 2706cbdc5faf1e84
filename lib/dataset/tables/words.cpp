#include "dataset/tables/words.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> words = split_words(fold(name), " _-");
  if (words.size() > 1)
    std::erase(words, "tree");  // CIFAR-100 has five, which it would draw together.
  return words;
}

// Empty if it is something else, such as the rest of a word with spaces in it.
std::vector<float> vector_in(std::string_view rest) {
  std::vector<float> values;
  for (const std::string& word : split_words(rest, " \t")) {
    const std::optional<double> number = number_of(word);
    if (!number || !std::isfinite(static_cast<float>(*number))) return {};
    values.push_back(static_cast<float>(*number));
  }
  return values;
}

// Fills in the words that the file has, and returns their length.
size_t look_up(const fs::path& file, std::unordered_map<std::string, std::vector<float>>& found) {
  size_t dimensions = 0;
  LineReader lines(file);
  for (size_t left = found.size(), number = 1; left > 0; ++number) {
    const auto line = lines.next();
    if (!line) break;
    const size_t gap = std::min(line->find_first_of(" \t"), line->size());
    const auto wanted = found.find(fold(line->substr(0, gap)));
    if (wanted == found.end() || !wanted->second.empty()) continue;
    wanted->second = vector_in(line->substr(gap));
    if (number == 1 && wanted->second.size() == 1) wanted->second.clear();  // word2vec's heading
    if (wanted->second.empty()) continue;
    if (dimensions != 0 && wanted->second.size() != dimensions) {
      throw InputError(
          "{}:{}: `{}` has {} numbers, and words before it have {}; check that the file is "
          "complete",
          file.string(), number, wanted->first, wanted->second.size(), dimensions);
    }
    dimensions = wanted->second.size();
    --left;
  }
  return dimensions;
}

}  // namespace

std::vector<std::vector<float>> read_word_vectors(const fs::path& file,
                                                  const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::vector<float>> found;
  for (const std::string& name : names) {
    for (const std::string& word : words_of_name(name)) found[word];
  }
  const size_t dimensions = look_up(file, found);
  std::vector<std::vector<float>> vectors;
  NameSample unknown;
  for (const std::string& name : names) {
    const std::vector<std::string> words = words_of_name(name);
    std::vector<float>& mean = vectors.emplace_back(dimensions);
    if (words.empty() || std::ranges::any_of(words, [&](const std::string& word) {
          return found.at(word).empty();
        })) {
      unknown.add(name);
      continue;
    }
    for (const std::string& word : words) {
      for (size_t i = 0; i < dimensions; ++i)
        mean[i] += found.at(word)[i] / static_cast<float>(words.size());
    }
  }
  if (unknown.count() > 0)
    throw InputError(
        "{} has no vector for a word of these classes: {}; add a line for it, or rename them",
        file.string(), unknown.text());
  return vectors;
}

}  // namespace swav::dataset
