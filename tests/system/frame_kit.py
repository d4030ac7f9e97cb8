"""Whole frames with valid checksums, and the captures that the programs write."""
import struct
import subprocess
import zlib
from pathlib import Path

import capture_kit


def ip_at(frame):
    return 18 if frame[12:14] == b"\x81\x00" else 14


def header_sum(header):
    total = sum(struct.unpack(f"!{len(header) // 2}H", header))
    return total % 0xFFFF or 0xFFFF


def invariant(frame):
    """The IP packet, with ones in what a router may change."""
    packet = bytearray(frame[ip_at(frame):])
    if packet[0] >> 4 == 6:
        packet[0:4], packet[7] = b"\x6f\xff\xff\xff", 0xFF
    else:
        packet[1], packet[8], packet[10:12] = 0xFF, 0xFF, b"\xff\xff"
    return bytes(packet)


def icrc(frame):
    packet = bytearray(invariant(frame)[:-4])
    udp = 40 if packet[0] >> 4 == 6 else 20
    packet[udp + 6:udp + 8], packet[udp + 12] = b"\xff\xff", 0xFF
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + packet))


def is_pause(frame):
    return frame[12:14] == b"\x88\x08"


def is_sound(frame):
    """Whether a RoCE frame's ICRC holds, and its IPv4 checksum if it has one."""
    ip = frame[ip_at(frame):]
    return frame[-4:] == icrc(frame) and (ip[0] >> 4 == 6 or header_sum(ip[:20]) == 0xFFFF)


def write_frame(source, to, psn, length=1082, **how):
    """A sound frame from the middle of a WRITE, with a payload of its own. It is 20 longer in IPv6."""
    frame = bytearray(capture_kit.roce(source, to, 7, psn, length - 58, **how))
    frame[58 - length - 4:-4] = struct.pack("!I", psn) * ((length - 58) // 4)
    if frame[14] == 0x45:
        frame[24:26] = struct.pack("!H", 0xFFFF - header_sum(frame[14:34]))
    return bytes(frame[:-4]) + icrc(frame)


def tagged(frame, vlan, pcp=0):
    return frame[:12] + struct.pack("!HH", 0x8100, pcp << 13 | vlan) + frame[12:]


def whole_pcap(timed_frames):
    return capture_kit.pcap(timed_frames, snap=65535)


def read_pcap(path):
    """(nanoseconds, frame) of each record of a nanosecond pcap."""
    data, at, found = Path(path).read_bytes(), 24, []
    while at < len(data):
        seconds, nanoseconds, captured, _ = struct.unpack_from("<4I", data, at)
        found.append((seconds * 10**9 + nanoseconds, data[at + 16:at + 16 + captured]))
        at += 16 + captured
    return found


def frames_in(path):
    return [frame for _, frame in read_pcap(path)]


def tshark(path, *fields):
    """A dictionary of those fields for each frame."""
    command = ["tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE", "-T", "fields"]
    command += [word for field in fields for word in ("-e", field)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [dict(zip(fields, line.split("\t"))) for line in text.splitlines()]
