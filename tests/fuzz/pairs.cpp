#include "dataset/tables/pairs.h"

#include "tests/fuzz/target.h"

namespace swav::fuzz {

void parse(std::string_view input) {
  const dataset::PairList list = dataset::read_pairs(as_file(input, "pairs.csv"));
  for (const dataset::Pair& pair : list.pairs) {
    require(pair.first < list.images.size() && pair.second < list.images.size(),
            "every pair is of listed images");
  }
}

std::vector<std::string> seeds() {
  return {"a,b,same\r\na/1.jpg,\"b, c.png\",1\r\n", "a.jpg;b.jpg;FALSE\n\n", "a.jpg b.jpg 0\n",
          "Pairs\n,a,b,label\n0,a.jpg,b.jpg,1.0\n"};
}

}  // namespace swav::fuzz
