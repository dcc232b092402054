"""A small system call filter, for what Landlock does not cover."""

import errno
import platform
import socket
import struct
from dataclasses import dataclass

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, DENY = 0x7FFF0000, 0x00050000 | errno.EACCES
X32_CALLS = 0x40000000
IO_URING_SETUP = 425
SOCKET_TYPE_MASK = 0xF


@dataclass(frozen=True)
class Calls:
    architecture: int
    socket: int
    socketpair: int
    prlimit: int
    keyrings: tuple[int, ...]
    system_v_ipc: tuple[int, ...]


CALLS = {
    "x86_64": Calls(0xC000003E, 41, 53, 302, (248, 249, 250), (29, 30, 31, 64, 65, 66, *range(68, 72), 220)),
    "aarch64": Calls(0xC00000B7, 198, 199, 261, (217, 218, 219), tuple(range(186, 197))),
}.get(platform.machine())


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _when(value: int, *body: bytes) -> bytes:
    block = b"".join(body)
    return _op(IF_EQUAL, value, 0, len(block) // 8) + block


def program(network: bool, unix_sockets: bool) -> bytes:
    """The filter as classic BPF. Empty on a processor whose call numbers are not listed."""
    if CALLS is None:
        return b""
    allow, deny = _op(RETURN, ALLOW), _op(RETURN, DENY)
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    families += [socket.AF_UNIX] if unix_sockets else []
    # One end of a datagram pair can still send to any address.
    datagrams = [] if unix_sockets else [socket.SOCK_DGRAM, socket.SOCK_RAW]
    return b"".join(
        [
            _op(LOAD, ARCHITECTURE) + _op(IF_EQUAL, CALLS.architecture, 1) + deny,
            _op(LOAD, NUMBER) + _op(IF_AT_LEAST, X32_CALLS, 0, 1) + deny,
            # io_uring opens sockets without a system call.
            *(_when(number, deny) for number in (IO_URING_SETUP, *CALLS.keyrings, *CALLS.system_v_ipc)),
            _when(CALLS.socket, _op(LOAD, FIRST_ARGUMENT), *(_when(each, allow) for each in families), deny),
            _when(
                CALLS.socketpair,
                _op(LOAD, SECOND_ARGUMENT) + _op(AND, SOCKET_TYPE_MASK),
                *(_when(each, deny) for each in datagrams),
                allow,
            ),
            _when(CALLS.prlimit, _op(LOAD, FIRST_ARGUMENT), _when(0, allow), deny),
            allow,
        ]
    )
