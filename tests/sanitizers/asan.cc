// Linked into every program of the asan preset.

// The system's LLVM, Abseil and Protocol Buffers were built without the sanitizer, so they do not
// undo the poison that their headers would put on memory.
extern "C" const char* __asan_default_options() {
  return "allow_user_poisoning=0:handle_abort=1:allocator_may_return_null=1";
}

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

// cuDNN's heuristics make handles of cuBLASLt that they never destroy.
extern "C" const char* __lsan_default_suppressions() { return "leak:libcudnn_engines\n"; }
