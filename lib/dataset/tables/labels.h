#pragma once

#include <string>
#include <vector>

#include "dataset/listing.h"
#include "dataset/tables/table.h"

namespace swav::dataset {

// The images of a table, each with the label in its row. Throws InputError.
Listing list_labelled(Table& table, bool skips_unlabelled = false);

// Such as `?`, `NA` or a spreadsheet's error.
bool stands_for_no_label(const std::string& name);

// What names of one class share however they were typed: no letter case, and single spaces for any
// gaps or underscores. A lone character keeps its case, since letters may be the classes.
std::string class_key(const std::string& name);

// Nothing unless all of `text` is one.
std::optional<double> number_of(std::string_view text);

// Data frames write the class 12 as 12.0, and spreadsheets sometimes as 1.20E+01.
std::string plain_number(const std::string& label);

// Makes one class of names that differ only in Unicode form, and adds a note if there are any.
Labels merge_unicode_forms(const Labels& labels, std::vector<std::string>& notes);

// By value if all are whole numbers.
std::vector<std::string> sorted_classes(std::vector<std::string> classes);

// Adds notes on classes that look like slips: the same one twice, or no class at all.
void note_odd_classes(const std::vector<std::string>& classes, std::vector<std::string>& notes);

}  // namespace swav::dataset
