"""One thread holds the interpreter's lock through long calls into C, and the other needs it every 10 ms."""

import threading


def add_up():
    return sum(range(5_000_000))


def report():
    while True:
        add_up()


def poll(tick):
    while not tick.wait(0.01):
        pass


threading.Thread(target=report, daemon=True).start()
print("ready", flush=True)
poll(threading.Event())
