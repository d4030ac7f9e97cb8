railfab_library(railfab_dataplane FOLDERS switch policy LINKS railfab_lib)
railfab_library(railfab_dataplane_live FOLDERS live LINKS railfab_dataplane PkgConfig::libdpdk)
railfab_program(railfab-switch live/main.c railfab_dataplane_live)
