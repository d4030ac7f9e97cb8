railfab_library(railfab_harness
  FOLDERS host workload run virtual live report cli
  EXCEPT live/player
  LINKS railfab_control railfab_dataplane PkgConfig::smartcols PkgConfig::libevent_extra)
include(report/page/embed.cmake)
railfab_program(railfab cli/main.c railfab_harness)

# The player is the only part of the harness that links DPDK.
railfab_library(railfab_player FOLDERS live/player LINKS railfab_harness railfab_dataplane_live)
railfab_program(railfab-player live/player/main.c railfab_player)
