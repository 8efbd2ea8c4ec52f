// Linked into every program of the tsan preset.
//
// The system's gRPC was built without the sanitizer, which therefore cannot see that an operation
// is started before its tag comes out of a queue. These definitions take the place of gRPC's, and
// say so.
#include <dlfcn.h>
#include <grpc/grpc.h>

extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);

namespace {

template <typename Function>
Function* Next(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

grpc_event Acquired(grpc_event event) {
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

}  // namespace

bool grpc_cq_begin_op(grpc_completion_queue* cq, void* tag) {
  static auto* const kBegin =
      Next(grpc_cq_begin_op, "_Z16grpc_cq_begin_opP21grpc_completion_queuePv");
  __tsan_release(tag);
  return kBegin(cq, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const kNext = Next(grpc_completion_queue_next, __func__);
  return Acquired(kNext(cq, deadline, reserved));
}

// Nor can it see how gRPC and its OpenSSL order their own calls of memcpy and free, or hand their
// own statuses and slices between threads. And inside Abseil's mutex it ignores order, but not the
// mmap that makes a waiter.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libssl.so\n"
         "called_from_lib:libcrypto.so\n"
         "race:^grpc_core::NewSliceRefcount::Destroy\n"
         "race:^grpc_core::Status\n"
         "race:synchronization_internal::Waiter::Post\n";
}

extern "C" const char* __tsan_default_options() { return "allocator_may_return_null=1"; }
