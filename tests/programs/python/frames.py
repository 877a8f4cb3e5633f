"""Runs the function that its argument names, until it is killed."""

import sys
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20_000))


def reuse():
    """Four functions take equal turns. Each is freed before the next is made."""
    while True:
        for letter in "abcd":
            names = {"spin": spin}
            source = f"def job_{letter}():\n    spin(0.05)\njob_{letter}()"
            exec(compile(source, "jobs", "exec"), names)  # noqa: S102
            names.clear()


class Point:
    def __init__(self):
        self.total = sum(range(20_000))


def construct():
    while True:
        Point()


def parse_request():
    def nested():
        return (lambda: spin(1))()  # noqa: PLC3002

    while True:
        nested()


print("ready", flush=True)
globals()[sys.argv[1]]()
