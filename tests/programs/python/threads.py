"""Serves HTTP with a pool of as many threads as its argument says. It prints its port.

Each thread accepts a connection, and serves it until its client closes it.
"""

import socket
import sys
import threading
import time

released = threading.Event()
DOWNLOAD = memoryview(bytes(32 << 20))


def head(length):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length


def work(milliseconds):
    time.sleep(milliseconds / 1000)


def reply(connection, name, number):
    if name == "download":
        connection.sendmsg([head(number), DOWNLOAD[:number]])
        return
    if name == "late":
        connection.sendall(head(1))
        work(number)
        connection.sendall(b".")
        return
    if name == "work":
        work(number)
    elif name == "messages":
        released.wait(number / 1000)
    elif name == "hang":
        sys.stdin.readline()
    connection.sendall(head(0))


def serve(listener):
    while True:
        connection, _ = listener.accept()
        with connection:
            while request := connection.recv(4096):
                name, _, number = request.split()[1].decode()[1:].partition("/")
                reply(connection, name, int(number or 0))


listener = socket.create_server(("127.0.0.1", 0), backlog=128)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=serve, args=[listener]).start()
print(listener.getsockname()[1], flush=True)
