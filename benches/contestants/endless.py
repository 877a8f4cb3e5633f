"""Compares lists in pure Python until it is killed."""

import difflib


def compare(size: int) -> float:
    words = [str(n * n % 97) for n in range(size)]
    return difflib.SequenceMatcher(None, words, sorted(words)).ratio()


while True:
    compare(400)
