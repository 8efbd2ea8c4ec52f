#include "devices/llvm/debugger.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

// GDB fixes these layouts and names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
struct jit_code_entry {
  jit_code_entry* next;
  jit_code_entry* previous;
  const char* image;
  uint64_t bytes;
};

struct jit_descriptor {
  uint32_t version;
  uint32_t action;
  jit_code_entry* relevant;
  jit_code_entry* first;
};

jit_descriptor __jit_debug_descriptor = {.version = 1};

// The debugger keeps a breakpoint here.
[[gnu::noinline]] void __jit_debug_register_code() { asm volatile("" ::: "memory"); }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace kiln {
namespace {

std::mutex debugger_mutex;
std::atomic<int> perf_map = -1;

class Announcement {
 public:
  Announcement(std::shared_ptr<const char> image, size_t bytes)
      : image_(std::move(image)), entry_{.image = image_.get(), .bytes = bytes} {
    const std::lock_guard lock(debugger_mutex);
    entry_.next = std::exchange(__jit_debug_descriptor.first, &entry_);
    if (entry_.next != nullptr) entry_.next->previous = &entry_;
    Notify(kRegister);
  }
  Announcement(const Announcement&) = delete;
  Announcement& operator=(const Announcement&) = delete;

  ~Announcement() {
    const std::lock_guard lock(debugger_mutex);
    (entry_.previous != nullptr ? entry_.previous->next : __jit_debug_descriptor.first) =
        entry_.next;
    if (entry_.next != nullptr) entry_.next->previous = entry_.previous;
    Notify(kUnregister);
  }

 private:
  static constexpr uint32_t kRegister = 1;
  static constexpr uint32_t kUnregister = 2;

  void Notify(uint32_t action) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.relevant = &entry_;
    __jit_debug_register_code();
  }

  const std::shared_ptr<const char> image_;
  jit_code_entry entry_;
};

// Anyone may have put a file or a link at this name, so only a file that we create will do.
absl::Status CreatePerfMap() {
  const std::string path = absl::StrCat("/tmp/perf-", getpid(), ".map");
  unlink(path.c_str());
  perf_map = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  return perf_map >= 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot create " + path);
}

}  // namespace

std::shared_ptr<void> ShowToDebugger(std::shared_ptr<const char> image, size_t bytes) {
  return std::make_shared<Announcement>(std::move(image), bytes);
}

absl::Status OpenPerfMap() {
  static const absl::Status kOutcome = CreatePerfMap();
  return kOutcome;
}

void AddToPerfMap(const MachineCode& code) {
  if (perf_map < 0) return;
  for (const auto& [name, address, bytes] : code.functions) {
    dprintf(perf_map, "%zx %zx %s\n", reinterpret_cast<uintptr_t>(address), bytes, name.c_str());
  }
}

}  // namespace kiln
