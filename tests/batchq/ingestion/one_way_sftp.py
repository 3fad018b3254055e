"""OpenSSH's SFTP server, made to act as file transfer gateways do.

A file that was written is collected as it is closed. One that was read is removed, or with `refuse` is not given again.
"""

import os
import struct
import subprocess
import sys

OPEN, CLOSE, STATUS, HANDLE, WRITES, DENIED = 3, 4, 101, 102, 2, 3
program = next(filter(os.path.exists, ["/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server"]))
server = subprocess.Popen([program, "-u", "0"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
handles = {}


def receive(stream):
    return stream.read(int.from_bytes(stream.read(4), "big"))


def send(stream, packet):
    stream.write(struct.pack(">I", len(packet)) + packet)
    stream.flush()


def first_field(packet):
    return packet[9 : 9 + int.from_bytes(packet[5:9], "big")]


def mark(path):
    return f"downloaded/{os.stat(path).st_ino}"


while request := receive(sys.stdin.buffer):
    name = first_field(request)
    if request[0] == OPEN and os.path.exists(name) and os.path.exists(mark(name)):
        send(sys.stdout.buffer, bytes([STATUS]) + request[1:5] + struct.pack(">III", DENIED, 0, 0))
        continue
    send(server.stdin, request)
    reply = receive(server.stdout)
    if request[0] == OPEN and reply[0] == HANDLE:
        handles[first_field(reply)] = (name, request[12 + len(name)] & WRITES)
    elif request[0] == CLOSE and name in handles:
        path, was_written = handles.pop(name)
        if was_written:
            os.rename(path, f"collected/{len(os.listdir('collected'))}")
        elif sys.argv[1] == "refuse":
            open(mark(path), "w").close()
        else:
            os.remove(path)
    send(sys.stdout.buffer, reply)
