#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a Soft-RoCE guest. The kernel's command line sets $address and $gateway,
# and for the client $server.
set -e
/bin/busybox mkdir -p /dev /proc /sys /usr /tmp
/bin/busybox --install -s /bin
trap 'poweroff -f' EXIT
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
for module in /modules/*; do
    insmod "$module"
done
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=262144 usr /usr
ln -s usr/lib /lib
ln -s usr/lib64 /lib64

ip link set eth0 mtu 4200 up
ip address add "${address:?}" dev eth0
ip route add default via "${gateway:?}"
/usr/bin/rdma link add rxe0 type rxe netdev eth0

# DSCP 26 with ECT(0), and the GID of the IPv4 address.
gid=$(grep -l '^0000:0000:0000:0000:0000:ffff:' /sys/class/infiniband/rxe0/ports/1/gids/* 2>/dev/null || true)
set -- /usr/bin/ib_write_bw -d rxe0 -x "${gid##*/}" --tclass=106 -m 4096 -s 65536 -n 1000 -t 8 \
    -F --report_gbits
if [ -z "${server:-}" ]; then
    "$@"
else
    tries=0
    until "$@" "$server"; do
        [ $((tries += 1)) -lt 60 ]
        sleep 1
    done
fi
grep -H . /sys/class/infiniband/rxe0/ports/1/hw_counters/* | sed 's|.*/|counter |'
echo "guest: done"
