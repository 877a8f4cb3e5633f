"""Makes quick ticks on a second thread, and one slow tick for each function named on stdin.

It prints the number of that tick. A comment marks the line in which the time goes.
"""

import asyncio
import ctypes
import queue
import sys
import threading
import time
import zlib

probe = ctypes.CDLL(sys.argv[1])
probe.profmon_name_new.restype = ctypes.c_void_p
probe.profmon_tick_begin.argtypes = [ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint64]
probe.profmon_tick_begin.restype = ctypes.c_uint64
probe.profmon_tick_end.argtypes = [ctypes.c_uint64]
probe.profmon_start()
TEXT = " ".join(map(str, range(400_000))).encode()


def sleep():
    time.sleep(0.3)  # sleep


def compute():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(200_000))  # compute


def compress():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        zlib.compress(TEXT, 9)  # compress


async def größe():
    time.sleep(0.3)  # noqa: ASYNC251 # größe


def coroutine():
    asyncio.run(größe())


def left_leaf():
    return sum(range(20))


def right_leaf():
    return sum(range(20))


def left():
    return left_leaf()


def right():
    return right_leaf()


def churn():
    end = time.thread_time() + 1.5
    while time.thread_time() < end:
        for _ in range(1000):
            left()
            right()


def loop(requests):
    name = probe.profmon_name_new(b"control")
    for number in range(1, sys.maxsize):
        request = None if requests.empty() or number < 20 else requests.get()
        tick = probe.profmon_tick_begin(name, 5_000_000, 0)
        if request:
            globals()[request]()
        probe.profmon_tick_end(tick)
        if request or number == 1:
            print(number, flush=True)
        time.sleep(0.005)


requests = queue.Queue()
threading.Thread(target=loop, args=[requests], daemon=True).start()
for line in sys.stdin:
    requests.put(line.strip())
