kiln_library(kiln_ir FOLDER ir PUBLIC kiln_base)
kiln_library(kiln_graph FOLDER graph PUBLIC kiln_base)
kiln_library(kiln_ops FOLDER ops PUBLIC kiln_graph kiln_ir)
