#include "dataset/listing.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

void parse(std::string_view input) {
  const fs::path file = as_file(input, "list.csv");
  dataset::read_path_list(file, /*with_labels=*/false);
  const dataset::Listing labelled = dataset::read_path_list(file, /*with_labels=*/true);
  require(std::ssize(labelled.labels.numbers()) == labelled.names.size(),
          "every image has a label");
}

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {"a/1.jpg,cat\r\n\r\n\"b, \"\"c\"\".png\",dog\r\n",
          "id;path;label\n1;a.jpg;cat\n2;b.jpg;dog\n", "my photos/a.jpg 3\nb.JPEG 12\n",
          "\xef\xbb\xbfx.png\tcat\ny.png\tdog", "\xff\xfex\0.\0p\0n\0g\0,\0k\0\n\0"s};
}

}  // namespace swav::fuzz
