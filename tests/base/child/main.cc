// The program that process_test.cc starts. It prints each argument in brackets, and fails.

#include <chrono>
#include <thread>

#include "base/system/program.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = tflq::sys::Arguments(argc, argv);
  for (size_t i = 1; i < arguments.size(); ++i) {
    if (arguments[i] == "sleep") std::this_thread::sleep_for(std::chrono::minutes(1));
    tflq::sys::WriteText(stdout, "[" + arguments[i] + "]");
  }
  tflq::sys::WriteText(stderr, "complaint");
  return 7;
}
