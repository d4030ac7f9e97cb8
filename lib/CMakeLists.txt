railfab_library(railfab_lib
  FOLDERS base wire engine capture scenario program rpc
  LINKS PkgConfig::libpcap PkgConfig::libarchive PkgConfig::yaml-0.1 PkgConfig::jansson
        PkgConfig::libevent_core PkgConfig::libisal PkgConfig::libmnl PkgConfig::openssl
        PkgConfig::libzstd PkgConfig::zlib Threads::Threads m)
include(scenario/hardware/embed.cmake)
