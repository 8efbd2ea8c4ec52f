#include "cli/job/terminal.h"

#include <utf8proc.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "absl/strings/str_format.h"

namespace kiln::job_cli {
namespace {

std::atomic<int> caught_signal;

// Takes the first character off `text`, or else one byte, and then `code` is negative.
absl::string_view TakeCharacter(absl::string_view& text, int32_t& code) {
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                       static_cast<utf8proc_ssize_t>(text.size()), &code);
  const absl::string_view bytes = text.substr(0, std::max<utf8proc_ssize_t>(length, 1));
  text.remove_prefix(bytes.size());
  return bytes;
}

bool IsControl(int32_t code) {
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

sigset_t Interrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

bool IsUtf8(absl::string_view text) {
  int32_t code = 0;
  while (!text.empty() && code >= 0) TakeCharacter(text, code);
  return code >= 0;
}

std::string Printable(absl::string_view text) {
  std::string result;
  for (int32_t code = 0; !text.empty();) {
    const absl::string_view bytes = TakeCharacter(text, code);
    if (code >= 0 && !IsControl(code)) {
      result.append(bytes.data(), bytes.size());
    } else {
      for (const uint8_t byte : bytes) absl::StrAppendFormat(&result, "\\x%02x", byte);
    }
  }
  return result;
}

std::stop_token CatchInterrupts() {
  const sigset_t signals = Interrupts();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const std::stop_source stop;
  std::thread([signals, stop] {
    int received = 0;
    sigwait(&signals, &received);
    caught_signal = received;
    stop.request_stop();
    sigwait(&signals, &received);
    DieOfInterrupt();
  }).detach();
  return stop.get_token();
}

void DieOfInterrupt() {
  const sigset_t signals = Interrupts();
  std::signal(caught_signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(caught_signal);
  std::_Exit(128 + caught_signal);  // A container's first process cannot signal itself.
}

}  // namespace kiln::job_cli
