"""A live replay's peak memory at two lengths of capture."""
import json
import struct
import subprocess

import rig

FLOWS = 16
SNAP_BYTES = 64
FRAME_BYTES = 1024
LENGTHS = {"short": 400_000, "long": 4_000_000}


def write_capture(path, frames):
    """Frames cut to their headers, one every microsecond."""
    heads = [rig.roce_frame(flow * 65, FRAME_BYTES)[:SNAP_BYTES] for flow in range(FLOWS)]
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, SNAP_BYTES, 1))
        for n in range(frames):
            file.write(struct.pack("<4I", *divmod(n, 10**6), SNAP_BYTES, FRAME_BYTES))
            file.write(heads[n % FLOWS])


def compare(binaries, scratch):
    """Megabytes of the largest of the replay's processes."""
    found = {}
    for name, frames in LENGTHS.items():
        capture = scratch(name) / "capture.pcap"
        write_capture(capture, frames)
        done = subprocess.run([binaries / "railfab", "replay", capture, "--live", "--topspeed",
                               "--set", "hardware=ideal", "--placement", "packed", "--json"],
                              check=True, stdout=subprocess.PIPE)
        capture.unlink()
        (run,) = json.loads(done.stdout)["runs"]
        found[f"{name}_frames"] = run["packets"]["delivered"]
        found[f"{name}_mb"] = run["cost"]["peak_rss_bytes"] / 1e6
    return found
