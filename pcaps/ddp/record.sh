#!/bin/sh
# Records train.py on four ranks, each in a network namespace on one bridge.
# Usage, as root: pcaps/ddp/record.sh OUTPUT.pcap.zst
# Needs python3-torch, iproute2, tcpdump and zstd.
set -eu

# A mount and a network namespace of its own, so that all it makes ends with it.
[ "${RECORD_INSIDE:-}" ] || RECORD_INSIDE=1 exec unshare --mount --net sh "$0" "$@"

output=${1:?usage: record.sh OUTPUT.pcap.zst}
ranks="0 1 2 3"
mount -t tmpfs tmpfs /run

ip link add fabric up type bridge
for rank in $ranks; do
    ip netns add "rank$rank"
    ip link add "port$rank" up master fabric type veth peer name eth0 netns "rank$rank"
    ip -n "rank$rank" address add "10.78.0.$((rank + 1))/24" dev eth0
    ip -n "rank$rank" link set eth0 up
    ip -n "rank$rank" link set lo up
done

tcpdump -i fabric -s 96 -B 65536 --immediate-mode --nano -Z root -w /run/ddp.pcap 2>/run/log &
recorder=$!
trap 'kill $recorder 2>/dev/null || true' EXIT
until grep -q listening /run/log; do
    kill -0 $recorder || { cat /run/log; exit 1; }
    sleep 0.1
done

trainers=
for rank in $ranks; do
    RANK=$rank WORLD_SIZE=4 MASTER_ADDR=10.78.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0 \
        ip netns exec "rank$rank" /usr/bin/python3 "$(dirname "$0")/train.py" &
    trainers="$trainers $!"
done
for trainer in $trainers; do
    wait "$trainer"
done

kill $recorder
wait $recorder || true
cat /run/log
zstd -19 -q -f /run/ddp.pcap -o "$output"
