kiln_library(kiln_graph FOLDER graph PUBLIC kiln_base)
