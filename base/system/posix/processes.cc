#include "base/system/processes.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __APPLE__
#include <crt_externs.h>
#endif

namespace tflq::sys {
namespace {

char** Environment() {
#ifdef __APPLE__
  // A shared library on macOS cannot refer to `environ`.
  return *_NSGetEnviron();
#else
  return environ;
#endif
}

}  // namespace

int ProcessId() { return getpid(); }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

int ProcessorCount() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::error_code Spawn(const std::vector<std::string>& arguments, const std::string& output,
                      const std::string& errors, Child& child, Channel* channel) {
  int ends[2] = {};
  if (channel != nullptr) {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return {errno, std::generic_category()};
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    *channel = ends[0];
  }
  std::vector<char*> pointers;
  for (const std::string& argument : arguments) {
    pointers.push_back(const_cast<char*>(argument.c_str()));
  }
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (channel != nullptr) {
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t id = 0;
  const int error = posix_spawnp(&id, pointers[0], &files, nullptr, pointers.data(), Environment());
  posix_spawn_file_actions_destroy(&files);
  if (channel != nullptr) close(ends[1]);
  if (channel != nullptr && error != 0) close(ends[0]);
  child = id;
  return {error, std::generic_category()};
}

std::error_code Poll(Child child, std::optional<Ending>& ending) {
  int status = 0;
  const pid_t ended = waitpid(static_cast<pid_t>(child), &status, WNOHANG);
  if (ended < 0 && errno != EINTR) return {errno, std::generic_category()};
  if (ended == child) {
    ending = {.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
              .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
  }
  return {};
}

void Kill(Child child) {
  kill(static_cast<pid_t>(child), SIGKILL);
  waitpid(static_cast<pid_t>(child), nullptr, 0);
}

int64_t Send(Channel channel, std::span<const uint8_t> bytes) {
  const ssize_t sent = send(static_cast<int>(channel), bytes.data(),
                            std::min<size_t>(bytes.size(), 1 << 30), MSG_NOSIGNAL);
  return sent < 0 && errno == EINTR ? 0 : sent;
}

int64_t Receive(Channel channel, std::span<uint8_t> bytes) {
  pollfd waiting = {.fd = static_cast<int>(channel), .events = POLLIN};
  if (poll(&waiting, 1, /*timeout=*/100) <= 0) return 0;
  const ssize_t received = read(waiting.fd, bytes.data(), std::min<size_t>(bytes.size(), 1 << 30));
  return received > 0 ? received : received < 0 && errno == EINTR ? 0 : -1;
}

void Close(Channel channel) { close(static_cast<int>(channel)); }

}  // namespace tflq::sys
