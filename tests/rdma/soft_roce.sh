#!/usr/bin/env bash
# Boots two Soft-RoCE guests on a lab, and runs ib_write_bw through a leaf, a spine and a leaf.
# Linux drops a packet whose ICRC is wrong, so every WRITE that completes was forwarded intact.
# Needs Debian's qemu-system-x86, linux-image-amd64, busybox-static, cpio, kmod, perftest,
# ibverbs-providers and iproute2.
set -euo pipefail

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
readonly HERE RAILFAB=${RAILFAB_BIN:-$HERE/../../build/bin}/railfab
readonly MODULES=(virtio_pci virtio_net 9p 9pnet_virtio crc32_generic rdma_rxe rdma_ucm)
readonly PATIENCE_S=600
PATH+=:/usr/sbin

fail() {
    echo "soft_roce: $*" >&2
    exit 1
}

make_initramfs() {
    local version=${1##*/vmlinuz-} count=100 module

    mkdir -p root/bin root/etc root/modules
    cp /bin/busybox root/bin
    cp -r /etc/libibverbs.d root/etc
    install -m 755 "$HERE/guest_init.sh" root/init
    while read -r module; do
        cp "$module" "root/modules/$((count++))-${module##*/}"
    done < <(modprobe --set-version "$version" --show-depends --all "${MODULES[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
    (cd root && find . | cpio --quiet --create --format=newc) >initramfs
}

# The taps are the lab's ports, so they and the guests live in a network namespace of ours.
deploy() {
    local n

    for n in 0 1; do
        ip tuntap add "guest$n" mode tap
        ip link add "port$n" mtu 4200 up type veth peer name "cable$n" mtu 4200
        ip link add "bridge$n" up type bridge
        ip link set "cable$n" master "bridge$n" up
        ip link set "guest$n" master "bridge$n" mtu 4200 up
    done
    cat >lab.yaml <<'END'
fabric: {topology: clos, leaves: 2, hosts_per_leaf: 1, spines: 1, link: {rate: 1Gbps, delay: 10us}}
ports:
  - {node: leaf0, to: host0, interface: port0, mtu: 4200, address: 172.20.0.1/24}
  - {node: leaf1, to: host1, interface: port1, mtu: 4200, address: 172.20.1.1/24}
END
    "$RAILFAB" lab deploy lab.yaml >/dev/null
}

# boot KERNEL NUMBER [VARIABLE=VALUE]
boot() {
    timeout --foreground "$PATIENCE_S" qemu-system-x86_64 -accel tcg -m 400 -nodefaults \
        -display none -no-reboot -serial "file:guest$2.log" -kernel "$1" -initrd initramfs \
        -append "console=ttyS0 quiet panic=-1 address=172.20.$2.9/24 gateway=172.20.$2.1 ${3:-}" \
        -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap \
        -netdev "tap,id=net,ifname=guest$2,script=no,downscript=no" \
        -device "virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:0$2" &
    guests+=($!)
}

clean_up() {
    kill "${guests[@]}" 2>/dev/null || true
    "$RAILFAB" lab destroy 2>/dev/null || true
    rm -rf "$scratch"
}

main() {
    local kernel

    kernel=$(find /boot -name 'vmlinuz-*-amd64' | sort -V | tail -n 1)
    [[ -r $kernel ]] || fail "there is no kernel in /boot; install linux-image-amd64"
    guests=()
    scratch=$(mktemp -d)
    trap clean_up EXIT
    export RAILFAB_LAB_DIR=$scratch/labs
    cd "$scratch"
    make_initramfs "$kernel"
    deploy
    boot "$kernel" 1
    boot "$kernel" 0 server=172.20.1.9
    wait
    guests=()
    grep -q 'guest: done' guest0.log || fail "ib_write_bw did not finish:"$'\n'"$(tail -n 30 guest?.log)"
    grep -A1 '#bytes' guest0.log
    grep -E '^counter (sent_pkts|rcvd_pkts|.*(seq|retry|duplicate).*):' guest0.log guest1.log
    "$RAILFAB" lab show queues
    "$RAILFAB" lab show drops
}

if [[ ${1:-} == --inside ]]; then
    main
else
    exec unshare --map-root-user --net "${BASH_SOURCE[0]}" --inside
fi
