#!/usr/bin/env python3
"""How fast railfab reads a large capture, beside tshark, and how its memory grows. Prints JSON.

The capture is a RoCEv2 ring on 16 hosts: WRITEs of 1 MiB in 4 KiB packets, cut by a snap length
as captures of fast links are. tshark keeps state for every frame, so it reads only the first part,
which favours it. Both read from the page cache.
"""
import argparse
import json
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from capture_kit import message, pcap  # noqa: E402
from kit import RAILFAB, clos  # noqa: E402

HOSTS, MESSAGE_BYTES, MTU, FRAME_NS = 16, 1 << 20, 4096, 84
PACKETS = MESSAGE_BYTES // MTU
STEP_FRAMES = HOSTS * PACKETS
PSN_AT = 16 + 51  # in a record; a step's packets differ only in the PSN's low byte
TSHARK_FIELDS = ("ip.src", "ip.dst", "infiniband.bth.opcode", "infiniband.bth.destqp",
                 "infiniband.bth.psn", "frame.len")


def generate(path, size_bytes, snap):
    """Writes whole steps of the ring, one a second, and returns how many frames they hold."""
    trains = [message(host + 1, (host + 1) % HOSTS + 1, MESSAGE_BYTES, 0, mtu=MTU)
              for host in range(HOSTS)]
    first = pcap([(number * FRAME_NS, train[number].ljust(snap, b"\0"))
                  for number in range(PACKETS) for train in trains], snap)
    step, stride = bytearray(first[24:]), 16 + snap
    steps = max(2, size_bytes // len(step))
    with open(path, "wb") as out:
        out.write(first[:24])
        for number in range(steps):
            for at, field in (0, struct.pack("<I", 10**9 + number)), (PSN_AT, struct.pack("!H", number % 2**16)):
                for offset, byte in enumerate(field):
                    step[at + offset::stride] = bytes([byte]) * STEP_FRAMES
            out.write(step)
    return steps * STEP_FRAMES


def measure(*command):
    """Runs a command; returns its output and what it cost."""
    with tempfile.TemporaryFile() as out, tempfile.NamedTemporaryFile("r") as cost:
        started = time.monotonic()
        subprocess.run(["time", "-f", "%M %U %S", "-o", cost.name, *map(str, command)], stdout=out,
                       stderr=subprocess.DEVNULL, check=True)
        wall_s = time.monotonic() - started
        peak_kib, user_s, system_s = cost.read().split()
        out.seek(0)
        return out.read(), {"wall_s": round(wall_s, 3), "cpu_s": round(float(user_s) + float(system_s), 2),
                            "peak_rss_bytes": int(peak_kib) * 1024}


def inspect(path, frames):
    text, cost = measure(RAILFAB, "inspect", path, "--json")
    survey = json.loads(text)
    if (survey["frames"], survey["payload_bytes"]) != (frames, frames * MTU):
        sys.exit("railfab misread the capture")
    return {"file_bytes": path.stat().st_size, "frames": frames, "messages": survey["messages"],
            "frames_per_s": round(frames / cost["wall_s"]), **cost}


def replay(path, frames):
    fabric = path.with_name("fabric.yaml")
    fabric.write_text(json.dumps({"hardware": "ideal", "fabric": clos(1, HOSTS, 0)}))
    text, cost = measure(RAILFAB, "replay", path, "--fabric", fabric, "--placement", "packed",
                         "--topspeed", "--json")
    if json.loads(text)["runs"][0]["packets"]["delivered"] != frames:
        sys.exit("railfab did not deliver every frame")
    return {"frames": frames, **cost}


def tshark(path, frames):
    fields = [word for field in TSHARK_FIELDS for word in ("-e", field)]
    command = ("tshark", "-n", "-r", path, "-T", "fields", *fields, "-c")
    _, start_up = measure(*command, 1)
    text, cost = measure(*command, frames)
    if text.count(b"\n") != frames:
        sys.exit("tshark misread the capture")
    return {"frames": frames, "frames_per_s": round(frames / (cost["wall_s"] - start_up["wall_s"])), **cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--snap", type=int, default=128, choices=range(70, 4155), metavar="BYTES")
    parser.add_argument("--tshark-frames", type=int, default=500_000)
    options = parser.parse_args()
    for tool in "tshark", "time":
        if not shutil.which(tool):
            sys.exit(f"this needs {tool}; install the Debian package of that name")
    result = {"inspect": [], "replay": []}
    with tempfile.TemporaryDirectory(prefix="railfab-bench-") as folder:
        path = Path(folder) / "ring.pcap"
        for share in 0.1, 1:
            frames = generate(path, int(share * options.gigabytes * 1e9), options.snap)
            result["inspect"].append(inspect(path, frames))
            result["replay"].append(replay(path, frames))
        result["tshark"] = tshark(path, min(frames, options.tshark_frames))
    result["speedup"] = round(result["inspect"][-1]["frames_per_s"] / result["tshark"]["frames_per_s"], 1)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
