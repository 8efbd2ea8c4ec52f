// Turns Code into machine code in this process, through LLVM's ORC.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "devices/llvm/code.h"

namespace kiln {

// The functions of one Code, in order of definition. They are unloaded with this object.
struct MachineCode {
  template <typename Signature>
  Signature* function(int index) const {
    return reinterpret_cast<Signature*>(entry_points[index]);
  }

  std::vector<void*> entry_points;
  std::shared_ptr<void> owner;
};

// Thread-safe: compilations run side by side, each on its caller's thread.
class Jit {
 public:
  static absl::StatusOr<std::unique_ptr<Jit>> Create(const Target& target);

  // Consumes the content of `code`.
  absl::StatusOr<MachineCode> Compile(Code& code);

 private:
  struct Session;
  explicit Jit(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  std::shared_ptr<Session> session_;  // Also held by each MachineCode.
};

}  // namespace kiln
