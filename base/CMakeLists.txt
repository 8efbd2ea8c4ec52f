kiln_library(kiln_base
  PUBLIC absl::cord absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::span
         absl::status absl::statusor absl::str_format absl::strings absl::synchronization
         absl::time Threads::Threads)
