#include "dataset/sources/pattern.h"
#include "dataset/sources/source.h"
#include "dataset/tables/csv.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

void parse(std::string_view input) {
  dataset::Fields fields;
  require(dataset::split_fields(dataset::csv_field(input), ',', fields) && fields.size() == 1 &&
              dataset::without_guards(fields[0]) == input,
          "a written field reads back");
  dataset::expand_braces(std::string(input.substr(0, 64)));

  as_file("", "train/7.jpg");
  const fs::path file = as_file(input, "list.csv");
  dataset::list_source(file, {}, dataset::Labelling::none);
  const dataset::Listing labelled = dataset::list_source(file, {}, dataset::Labelling::all);
  require(std::ssize(labelled.labels.numbers()) == labelled.names.size(),
          "every image has a label");
}

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {"a/1.jpg,cat\r\n\r\n\"b, \"\"c\"\".png\",dog\r\n",
          "id,label\n7,1.0\n8,e\u0301\n",
          "a;=1.jpg,\"{x,y{08..11}}\"\n",
          "id;path;label\n1;a.jpg;cat\n2;b.jpg;dog\n",
          "my photos/a.jpg 3\nb.JPEG 12\n",
          "\xef\xbb\xbfx.png\tcat\ny.png\tdog",
          "\xff\xfex\0.\0p\0n\0g\0,\0k\0\n\0"s};
}

}  // namespace swav::fuzz
