"""Makes calls that the guest corrects on an old gVisor, in the cases where they must stay as they are."""
import ctypes
import errno
import os
import socket

AT_FDCWD = -100
AT_NO_AUTOMOUNT = 0x800

status = ctypes.create_string_buffer(256)
assert ctypes.CDLL(None).fstatat(AT_FDCWD, b"/", status, AT_NO_AUTOMOUNT) == 0

receiver = socket.socket(type=socket.SOCK_DGRAM)
receiver.bind(("127.0.0.1", 0))
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(receiver.getsockname())
os.write(sender.fileno(), b"")
os.write(sender.fileno(), b"second")
assert receiver.recv(10) == b"", "an empty datagram was lost"

try:
    os.write(999, b"")
    raise AssertionError("a write to no file succeeded")
except OSError as error:
    assert error.errno == errno.EBADF

master, slave = os.openpty()
assert os.write(slave, b"") == 0
