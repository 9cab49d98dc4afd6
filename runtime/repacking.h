#ifndef TFLQ_RUNTIME_REPACKING_H_
#define TFLQ_RUNTIME_REPACKING_H_

#include "runtime/session.h"

namespace tflq {

// A layer packs its weights when it first runs, and the program keeps that copy. For a large model
// those copies are as large as the file, and four times that for weights that meet float data. So
// beyond `kept_bytes`, layers pack their weights anew in each run. The largest are kept, since each
// thread would make its own copy of them, and so are those with too few rows to repay the packing.
RepackedNodes ChooseRepackedNodes(const Program& program, int64_t kept_bytes);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_REPACKING_H_
