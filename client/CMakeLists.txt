kiln_library(kiln_client PUBLIC kiln_base kiln_messages
  PRIVATE absl::node_hash_map kiln_services kiln_streaming)
