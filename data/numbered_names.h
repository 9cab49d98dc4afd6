#ifndef TFLQ_DATA_NUMBERED_NAMES_H_
#define TFLQ_DATA_NUMBERED_NAMES_H_

#include <string>
#include <vector>

// Names that count, as "img_9.jpg" and "img_10.jpg" do.

namespace tflq::data_io {

// The order of the bytes, in which a folder comes before a longer name that begins with its own.
bool ComesBefore(const std::string& a, const std::string& b);

// Sorts names by their bytes, but those of one series by their numbers. A series is the names that
// are alike up to a number which no letter follows. So hashes and the like stay in the order that
// any program's plain sorting gives them.
void SortNames(std::vector<std::string>& names);

// For each file, what tells it from the others: the numbers that vary among the names, as "7" for
// "cam2_007.png", or else the path without its extension.
std::vector<std::string> PairingKeys(const std::vector<std::string>& files);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_NUMBERED_NAMES_H_
