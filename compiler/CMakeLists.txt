kiln_library(kiln_ir FOLDER ir PUBLIC kiln_base)
kiln_library(kiln_graph FOLDER graph PUBLIC kiln_base)
kiln_library(kiln_ops FOLDER ops PUBLIC kiln_graph kiln_ir)
kiln_library(kiln_import FOLDER import PUBLIC kiln_graph PRIVATE kiln_proto)
