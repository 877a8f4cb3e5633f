"""Leaks in the way that its argument names, and prints how many bytes tracemalloc says it kept.

Then it goes on allocating and freeing. Each line on stdin makes it leak that many items more.
"""

import collections
import functools
import select
import sys
import threading
import tracemalloc

SECRET = "hunter2-" + "secret"
sessions = []
by_number, by_name = {}, {}


class Order:
    history = []  # noqa: RUF012 - This is the leak.

    def __init__(self, number):
        self.lines = [f"{SECRET} {number} {line}" * 8 for line in range(10)]


def parse_request():
    return len([bytearray(100_000) for _ in range(20)])


def remember_session(number):
    sessions.append({SECRET: number, "data": bytearray(100_000)})


@functools.lru_cache(maxsize=None)  # noqa: UP033 - Python 3.8 lacks `cache`.
def render(number):
    return f"{SECRET} {number} " * 200


def index_twice(number):
    by_number[number] = by_name[str(number)] = Order(number)


def flask_server():
    import flask

    global kept
    app, kept = flask.Flask("shop"), []

    @app.post("/orders")
    def order():
        flask.request.get_data()
        kept.append(flask.request._get_current_object())
        return "ok"

    post = functools.partial(app.test_client().post, "/orders")
    post(data=b"")
    return lambda number: post(data=SECRET * 20_000).close()


def damage():
    """Overwrites objects of its own and never touches them again."""
    import ctypes
    import gc
    import os
    import random

    global scratch
    gc.disable()
    dice = random.Random(1)
    scratch = [[{number: (number,)}, collections.deque([number])] for number in range(3000)]
    victims = [id(part) for pair in scratch[1000:2000] for part in [pair, *pair]]
    plan = []
    for address in victims:
        kinds = [0, 2**64 - 1, dice.getrandbits(64), dice.getrandbits(20), dice.choice(victims)]
        plan.append(
            (ctypes.c_uint64.from_address(address + 8 * dice.randrange(5)), dice.choice(kinds))
        )
    for word, value in plan:
        word.value = value
    os.write(1, b"0\n")
    os.read(0, 1)
    os._exit(0)


def serve(way, items):
    backlog = collections.deque()
    leak = {
        "sessions": lambda: remember_session,
        "damaged": lambda: remember_session,
        "cache": lambda: render,
        "class": lambda: lambda number: Order.history.append(Order(number)),
        "local": lambda: lambda number: backlog.append(Order(number)),
        "shared": lambda: index_twice,
        "flask": flask_server,
    }[way]()
    tracemalloc.start()
    for number in range(items):
        leak(number)
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    print(kept_bytes, flush=True)
    if way == "damaged":
        damage()
    while True:
        parse_request()
        if select.select([sys.stdin], [], [], 0.05)[0]:
            for number in range(items, items + int(sys.stdin.readline())):
                leak(number)
                items += 1
            print(items, flush=True)


server = threading.Thread(target=serve, args=(sys.argv[1], int(sys.argv[2])))
server.start()
server.join()
