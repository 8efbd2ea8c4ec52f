kiln_library(kiln_engine FOLDER engine PUBLIC kiln_partition kiln_cpu absl::base absl::fixed_array)
