"""Stands in for a program that a fork server runs: `fork_client.py SOCKET ARGUMENTS...`. It imports next to nothing."""

import _socket
import marshal
import posix
import sys

link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
link.connect(sys.argv[1])
handed = (0, 1, 2, posix.open("/proc/self/ns/net", posix.O_RDONLY))
rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, b"".join(each.to_bytes(4, sys.byteorder) for each in handed))
link.sendmsg([marshal.dumps((sys.argv[2:], posix.environ, posix.getcwd(), posix.umask(0)))], [rights])
sys.exit(int(link.recv(8)))
