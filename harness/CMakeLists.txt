railfab_library(railfab_harness
  FOLDERS host workload run virtual live report cli
  LINKS railfab_control railfab_dataplane PkgConfig::smartcols)
railfab_program(railfab cli/main.c railfab_harness)
