#ifndef TFLQ_BASE_SYSTEM_PROGRAM_H_
#define TFLQ_BASE_SYSTEM_PROGRAM_H_

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

// Settings of the whole process and its terminal. They belong to a program, so no library may use
// this header.

namespace tflq::sys {

// The arguments of main, as UTF-8.
std::vector<std::string> Arguments(int argc, char** argv);

// Spares the process most of its page faults. Does nothing without glibc.
void TuneHeap();

// Ctrl-C, SIGTERM, a hangup and a closed pipe ask the work to stop, so that it cleans up. If it has
// not stopped after this long, or at a second Ctrl-C or SIGTERM, the process ends all the same.
inline constexpr int kGraceSeconds = 2;
void CatchInterrupts();
bool Interrupted();
// Ends the process as the interrupt would have, if one was caught. Shells expect that.
void ExitIfInterrupted();

// A mapped file that is shortened or cannot be read ends the process with this line on standard
// error and this exit status, and not with a crash. The text must outlive the process.
void ExitOnLostMapping(std::string_view message, int status);

// Whether the stream is a terminal that understands ANSI's escape sequences.
bool IsTerminal(std::FILE* stream);
// Writes and flushes UTF-8 text, which a Windows console takes in another form than a file does.
bool WriteText(std::FILE* stream, std::string_view text);

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_PROGRAM_H_
