"""Builds, writes and parses small objects, so that most of its time goes into allocating."""

import json


def catalogue(size: int) -> list[dict[str, object]]:
    return [
        {"id": n, "name": f"item-{n}", "tags": [str(n % 7), str(n % 11)], "text": "x" * (n % 900)}
        for n in range(size)
    ]


for _ in range(60):
    json.loads(json.dumps(catalogue(5000)))
