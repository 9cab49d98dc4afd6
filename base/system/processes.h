#ifndef TFLQ_BASE_SYSTEM_PROCESSES_H_
#define TFLQ_BASE_SYSTEM_PROCESSES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

// This process, and those that it starts. All text is UTF-8.

namespace tflq::sys {

int ProcessId();
std::optional<std::string> EnvironmentVariable(const char* name);
// The number of processors that this process may use.
int ProcessorCount();
// glibc would keep freed blocks of up to 32 MB, and they would count towards the peak.
void ReturnFreedMemory();

// A process id, or on Windows a handle.
using Child = intptr_t;

struct Ending {
  int exit_status = 0;
  // The signal that ended the process, or 0.
  int signal = 0;
};

// One end of a connection that carries bytes both ways: a descriptor, or on Windows a handle.
using Channel = intptr_t;

// Starts a program without a shell. Its two output streams go to new files. It has no input, unless
// a channel is asked for, whose other end then takes that place.
std::error_code Spawn(const std::vector<std::string>& arguments, const std::string& output,
                      const std::string& errors, Child& child, Channel* channel = nullptr);
// Leaves `ending` empty while the child runs. Once it is set, the child must not be used again.
std::error_code Poll(Child child, std::optional<Ending>& ending);
// Ends the child, and waits for that.
void Kill(Child child);

// Both return how many bytes they moved, or -1 once the other end is closed. Receive gives 0 if
// nothing comes for a moment.
int64_t Send(Channel channel, std::span<const uint8_t> bytes);
int64_t Receive(Channel channel, std::span<uint8_t> bytes);
void Close(Channel channel);

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_PROCESSES_H_
