kiln_library(kiln_devices PUBLIC kiln_ir)
kiln_library(kiln_cpu FOLDER cpu PUBLIC kiln_devices)
