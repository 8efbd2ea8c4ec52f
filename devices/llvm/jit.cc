#include "devices/llvm/jit.h"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <atomic>
#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "devices/llvm/runtime_symbols.h"

namespace kiln {
namespace {

namespace orc = llvm::orc;

absl::Status ToStatus(llvm::Error error) {
  if (!error) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("LLVM: ", llvm::toString(std::move(error))));
}

template <typename T>
absl::StatusOr<T> ToStatus(llvm::Expected<T> expected) {
  if (!expected) return ToStatus(expected.takeError());
  return std::move(*expected);
}

void InitializeLlvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  // The emitters choose their own induction variables.
  constexpr const char* kArguments[] = {"kiln", "-disable-lsr"};
  llvm::cl::ParseCommandLineOptions(std::size(kArguments), kArguments);
}

}  // namespace

struct Jit::Session {
  Session(const Target& target, std::unique_ptr<orc::ExecutorProcessControl> process)
      : execution(std::move(process)),
        linker(execution),
        library(execution.createBareJITDylib("kernels")),
        machine_builder(llvm::Triple(llvm::sys::getProcessTriple())) {
    machine_builder.setCPU(target.llvm_cpu)
        .setRelocationModel(llvm::Reloc::PIC_)
        .setCodeModel(llvm::CodeModel::Small);
  }

  ~Session() { llvm::consumeError(execution.endSession()); }

  // A TargetMachine is slow to make and serves one thread at a time.
  absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> BorrowMachine() {
    absl::MutexLock lock(&mu);
    if (idle_machines.empty()) return ToStatus(machine_builder.createTargetMachine());
    std::unique_ptr<llvm::TargetMachine> machine = std::move(idle_machines.back());
    idle_machines.pop_back();
    return machine;
  }

  absl::StatusOr<std::unique_ptr<llvm::MemoryBuffer>> ToObject(llvm::Module& module) {
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<llvm::TargetMachine> machine, BorrowMachine());
    module.setTargetTriple(machine->getTargetTriple().str());
    module.setDataLayout(machine->createDataLayout());
    auto object = ToStatus(orc::SimpleCompiler(*machine)(module));
    absl::MutexLock lock(&mu);
    idle_machines.push_back(std::move(machine));
    return object;
  }

  orc::ExecutionSession execution;
  orc::ObjectLinkingLayer linker;
  orc::JITDylib& library;
  std::atomic<int64_t> functions = 0;

  absl::Mutex mu;
  orc::JITTargetMachineBuilder machine_builder ABSL_GUARDED_BY(mu);
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_machines ABSL_GUARDED_BY(mu);
};

absl::StatusOr<std::unique_ptr<Jit>> Jit::Create(const Target& target) {
  static std::once_flag once;
  std::call_once(once, InitializeLlvm);
  KILN_ASSIGN_OR_RETURN(auto process, ToStatus(orc::SelfExecutorProcessControl::Create()));
  auto session = std::make_shared<Session>(target, std::move(process));
  orc::SymbolMap symbols;
  for (const RuntimeSymbol& symbol : RuntimeSymbols()) {
    symbols[session->execution.intern(symbol.name)] = {orc::ExecutorAddr::fromPtr(symbol.address),
                                                       llvm::JITSymbolFlags::Exported};
  }
  KILN_RETURN_IF_ERROR(ToStatus(session->library.define(orc::absoluteSymbols(std::move(symbols)))));
  return std::unique_ptr<Jit>(new Jit(std::move(session)));
}

absl::StatusOr<MachineCode> Jit::Compile(Code& code) {
  std::vector<std::string> names;
  for (llvm::Function& function : code.module()) {
    if (function.isDeclaration()) continue;
    function.setName(
        names.emplace_back(absl::StrCat(function.getName().str(), ".", session_->functions++)));
  }
  KILN_ASSIGN_OR_RETURN(auto object, session_->ToObject(code.module()));

  const orc::ResourceTrackerSP tracker = session_->library.createResourceTracker();
  MachineCode loaded{.owner = {nullptr, [session = session_, held = tracker](void*) mutable {
                                 llvm::consumeError(held->remove());
                                 held.reset();  // While the session is alive.
                               }}};
  KILN_RETURN_IF_ERROR(ToStatus(session_->linker.add(tracker, std::move(object))));
  for (const std::string& name : names) {
    KILN_ASSIGN_OR_RETURN(const orc::ExecutorSymbolDef symbol,
                          ToStatus(session_->execution.lookup({&session_->library}, name)));
    loaded.entry_points.push_back(symbol.getAddress().toPtr<void*>());
  }
  return loaded;
}

}  // namespace kiln
