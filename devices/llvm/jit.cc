#include "devices/llvm/jit.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <fstream>
#include <map>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"

namespace kiln {
namespace {

const char* TripleOf(const Target& target) {
  return target.is_gpu ? "nvptx64-nvidia-cuda" : LLVM_HOST_TRIPLE;
}

void InitializeLlvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // The emitters choose their own induction variables.
  constexpr const char* kArguments[] = {"kiln", "-disable-lsr"};
  llvm::cl::ParseCommandLineOptions(std::size(kArguments), kArguments);
}

std::unique_ptr<llvm::TargetMachine> NewMachine(const Target& target) {
  static std::once_flag once;
  std::call_once(once, InitializeLlvm);
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(TripleOf(target), error);
  KILN_CHECK(backend != nullptr);
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(TripleOf(target), target.llvm_cpu, target.features, {},
                                   llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

// A TargetMachine is slow to make and serves one thread at a time.
class MachinePool {
 public:
  std::unique_ptr<llvm::TargetMachine> Take(const Target& target) {
    const std::string key = KeyOf(target);
    if (const absl::MutexLock lock(&mu_); idle_.contains(key)) {
      return std::move(idle_.extract(key).mapped());
    }
    return NewMachine(target);
  }

  void Give(const Target& target, std::unique_ptr<llvm::TargetMachine> machine) {
    const absl::MutexLock lock(&mu_);
    idle_.emplace(KeyOf(target), std::move(machine));
  }

 private:
  static std::string KeyOf(const Target& target) {
    return absl::StrCat(target.llvm_cpu, target.features);
  }

  absl::Mutex mu_;
  std::multimap<std::string, std::unique_ptr<llvm::TargetMachine>> idle_ ABSL_GUARDED_BY(mu_);
};

std::string Generate(llvm::TargetMachine& machine, llvm::Module& module,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    llvm::legacy::PassManager passes;
    KILN_CHECK(!machine.addPassesToEmitFile(passes, stream, /*DwoOut=*/nullptr, type));
    passes.run(module);
  }  // Only now is assembly flushed.
  return std::string(bytes);
}

absl::Status WriteText(const std::string& path, const std::string& text) {
  if (std::ofstream(path) << text << std::flush) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("cannot write ", path));
}

absl::Status Dump(llvm::TargetMachine& machine, const llvm::Module& module,
                  const std::string& folder) {
  const std::string stem = absl::StrCat(folder, "/", module.begin()->getName().str());
  std::string ir;
  llvm::raw_string_ostream(ir) << module;
  KILN_RETURN_IF_ERROR(WriteText(stem + ".ll", ir));
  return WriteText(stem + ".s", Generate(machine, *llvm::CloneModule(module),
                                         llvm::CodeGenFileType::AssemblyFile));
}

}  // namespace

absl::StatusOr<std::string> CompileModule(Code& code, absl::string_view suffix,
                                          const std::string& dump_dir) {
  static MachinePool& machines = *new MachinePool;
  const bool is_gpu = code.target().is_gpu;
  std::unique_ptr<llvm::TargetMachine> machine = machines.Take(code.target());
  llvm::Module& module = code.module();
  module.setTargetTriple(TripleOf(code.target()));
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.setName(absl::StrCat(function.getName().str(), suffix));
    if (is_gpu) {  // Each instruction says whether it flushes denormals.
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    } else {  // For a debugger's backtrace.
      function.setUWTableKind(llvm::UWTableKind::Async);
    }
  }
  if (!dump_dir.empty()) KILN_RETURN_IF_ERROR(Dump(*machine, module, dump_dir));
  std::string output =
      Generate(*machine, module,
               is_gpu ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
  machines.Give(code.target(), std::move(machine));
  return output;
}

std::string FirstFunctionOf(Code& code) { return code.module().begin()->getName().str(); }

}  // namespace kiln
