"""Frames and capture files for the tests, made from the specifications."""
import socket
import struct
import subprocess

MACS = bytes.fromhex("020000000002 020000000001")
SEND, WRITE, READ_RESPONSE = (0, 1, 2, 4), (6, 7, 8, 10), (13, 14, 15, 16)  # first, middle, last, only
READ_REQUEST, ACK, CNP = 12, 17, 0x81
EPOCH_NS = 1_700_000_000 * 10**9


def address(host):
    """A host is an address, or the number n for 10.0.0.n."""
    return host if isinstance(host, str) else f"10.0.{host >> 8}.{host & 255}"


def ip(source, to, protocol, body, tos=0x6A, ttl=64, ident=0):
    source, to = address(source), address(to)
    if ":" in source:
        header = struct.pack("!IHBB", 6 << 28 | tos << 20, len(body), protocol, ttl)
        ends = b"".join(socket.inet_pton(socket.AF_INET6, end) for end in (source, to))
        return MACS + b"\x86\xdd" + header + ends + body
    header = struct.pack("!BBHHHBBH", 0x45, tos, 20 + len(body), ident, 0x4000, ttl, protocol, 0)
    return MACS + b"\x08\x00" + header + socket.inet_aton(source) + socket.inet_aton(to) + body


def roce(source, to, opcode, psn, payload=0, extension=b"", qp=1, **how):
    pad = -payload % 4
    body = struct.pack("!BBHII", opcode, pad << 4, 0xFFFF, qp, psn % 2**24)
    body += extension + bytes(payload + pad + 4)
    return ip(source, to, 17, struct.pack("!4H", 50000 + qp, 4791, 8 + len(body), 0) + body, **how)


def reth(size):
    return struct.pack("!QII", 0, 0, size)


def message(source, to, size, psn, kind=WRITE, mtu=1024, **how):
    """The frames of one message."""
    count, frames = max(1, -(-size // mtu)), []
    for number in range(count):
        first, last = number == 0, number == count - 1
        opcode = kind[3 if first and last else 0 if first else 2 if last else 1]
        extension = reth(size) if opcode in (6, 10) else bytes(4) if opcode in (13, 15, 16) else b""
        frames.append(roce(source, to, opcode, psn + number, min(mtu, size - number * mtu),
                           extension, **how))
    return frames


def tcp(source, to, sequence, payload, flags=0x10):
    header = struct.pack("!HHIIBBHI", 40000, 5001, sequence % 2**32, 1, 0x50, flags, 512, 0)
    return ip(source, to, 6, header + bytes(payload), tos=0)


def paced(frames, start_ns=0, step_ns=1000):
    return [(start_ns + number * step_ns, frame) for number, frame in enumerate(frames)]


def pcap(timed_frames, snap=128):
    """A nanosecond pcap of (nanoseconds, frame), in the order given."""
    parts = [struct.pack("<IHHQII", 0xA1B23C4D, 2, 4, 0, snap, 1)]
    for time_ns, frame in timed_frames:
        parts.append(struct.pack("<4I", *divmod(EPOCH_NS + time_ns, 10**9), len(frame[:snap]),
                                 len(frame)) + frame[:snap])
    return b"".join(parts)


def unpack(path):
    return subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout


def frames_of(path):
    """(nanoseconds from the first, frame padded to its length) of a packed nanosecond pcap."""
    data, at, found = unpack(path), 24, []
    while at < len(data):
        seconds, nanoseconds, captured, length = struct.unpack_from("<4I", data, at)
        frame = data[at + 16:at + 16 + captured].ljust(length, b"\0")
        found.append((seconds * 10**9 + nanoseconds, frame))
        at += 16 + captured
    return [(time_ns - found[0][0], frame) for time_ns, frame in found]
