#ifndef TFLQ_GRAPH_NAMES_H_
#define TFLQ_GRAPH_NAMES_H_

#include <string>
#include <string_view>

namespace tflq {

// A name as messages and reports show it. PyTorch's exporter joins the full paths of all modules
// that went into a tensor, up to 2,000 characters. Of such a name there remain the attributes of
// the last path, with the layer's number, and a code of the whole name that keeps it apart from
// others: "model/encoder/3/attention/self/query#5c01e7". Other long names lose their middle, and
// get the code too. A short name stays as it is.
std::string ShortName(std::string_view name);

// How flags and `inspect` spell a kind of region, like a type of operator: "FEED_FORWARD".
std::string RegionKindName(std::string_view kind);

}  // namespace tflq

#endif  // TFLQ_GRAPH_NAMES_H_
