#include "devices/llvm/target.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace kiln {
namespace {

struct Candidate {
  Target target;
  bool (*is_present)();
};

bool Always() { return true; }

constexpr Target WithQuadDot(Target target, const char* isa, const char* features,
                             const char* intrinsic, bool is_signed = false) {
  target.isa = isa;
  target.features = features;
  target.quad_dot = intrinsic;
  target.quad_dot_is_signed = is_signed;
  return target;
}

// Best first.
#ifdef __aarch64__
bool HasDotProduct() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

constexpr Target kNeon = {"neon", "generic", "advsimd", 16, 32};

constexpr Candidate kCandidates[] = {
    {WithQuadDot(kNeon, "neondot", "+dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8",
                 /*is_signed=*/true),
     HasDotProduct},
    {kNeon, Always},
};
#else
bool HasAvx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

bool HasAvx512() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

bool HasAvx512Vnni() { return HasAvx512() && __builtin_cpu_supports("avx512vnni"); }
bool HasAvxVnni() { return HasAvx2() && __builtin_cpu_supports("avxvnni"); }

constexpr Target kAvx512 = {.isa = "avx512",
                            .llvm_cpu = "skylake-avx512",
                            .sleef = "avx512f",
                            .vector_bytes = 64,
                            .vector_registers = 32,
                            .cheap_masked_stores = true,
                            .pair_dot = "llvm.x86.avx512.pmaddw.d.512"};
constexpr Target kAvx2 = {.isa = "avx2",
                          .llvm_cpu = "x86-64-v3",
                          .sleef = "avx2",
                          .vector_bytes = 32,
                          .vector_registers = 16,
                          .pair_dot = "llvm.x86.avx2.pmadd.wd"};
constexpr Target kSse2 = {.isa = "sse2",
                          .llvm_cpu = "x86-64",
                          .sleef = "sse2",
                          .vector_bytes = 16,
                          .vector_registers = 16,
                          .is_bare = true,
                          .pair_dot = "llvm.x86.sse2.pmadd.wd"};

constexpr Candidate kCandidates[] = {
    {WithQuadDot(kAvx512, "avx512vnni", "+avx512vnni", "llvm.x86.avx512.vpdpbusd.512"),
     HasAvx512Vnni},
    {kAvx512, HasAvx512},
    {WithQuadDot(kAvx2, "avxvnni", "+avxvnni", "llvm.x86.avx512.vpdpbusd.256"), HasAvxVnni},
    {kAvx2, HasAvx2},
    {kSse2, Always},
};
#endif

Target WithCache(Target target) {
  constexpr int64_t kSmallest = 256 << 10;  // A virtual machine may not say.
  target.cache_bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kSmallest);
  return target;
}

}  // namespace

// The driver compiles PTX for any later GPU, and the emitters use nothing that is newer than these.
Target GpuTarget(int capability) {
  return {.isa = "ptx",
          .llvm_cpu = capability >= 80 ? "sm_80" : "sm_75",
          .vector_bytes = 16,
          .vector_registers = 255,
          .features = "+ptx81",  // From then on, a kernel may have 32 KB of parameters.
          .is_gpu = true};
}

absl::StatusOr<Target> HostTarget(absl::string_view cap) {
  std::vector<absl::string_view> passed;
  for (const auto& [target, is_present] : kCandidates) {
    passed.emplace_back(target.isa);
    const bool is_allowed = cap.empty() || absl::c_linear_search(passed, cap);
    if (is_allowed && is_present()) return WithCache(target);
  }
  return Invalid("expected the instruction set %s, got \"%s\"", absl::StrJoin(passed, " or "), cap);
}

}  // namespace kiln
