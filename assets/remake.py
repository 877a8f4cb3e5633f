#!/usr/bin/env python3
"""Remakes the pictures in this folder from the real `profmon demo`.

Needs root, the Python packages pyte and Pillow, and the font DejaVu Sans Mono.
"""

import os
import pty
import select
import string
import subprocess
import termios
import time
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont
from pyte.screens import Char

ASSETS = Path(__file__).resolve().parent
COLUMNS, ROWS = 116, 38
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10
FRAME_SECONDS = 0.4
FONTS = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 15) for weight in ("", "-Bold")]
INK, PAPER = "#d4d9e1", "#14181f"
# The terminal's colours, by the names that pyte gives to those of xterm.
PALETTE = {
    "cd0000": "#f2615c",
    "00cd00": "#5fc98a",
    "cdcd00": "#e5c066",
    "5c5cff": "#61a0f0",
    "cd00cd": "#c585e0",
    "00cdcd": "#56c2cc",
    "7f7f7f": "#69727f",
}
UPRIGHT_BARS, LYING_BARS = "▁▂▃▄▅▆▇█", "▏▎▍▌▋▊▉"
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]

# The keys to press, for how many seconds to film, and the name of a still at the end.
Script = list[tuple[str, float, str | None]]
SERVER_SCRIPT: Script = [("\r", 1.2, "request")]
SCRIPT: Script = [
    ("", 4.0, None),
    ("\r", 5.0, "tick"),
    ("a", 2.4, "timeline"),
    ("3", 2.4, None),
    ("2", 3.2, "heap"),
    ("4", 2.0, None),
    ("/parse\r\ruu", 2.4, "histogram"),
]


def draw_cell(canvas: ImageDraw.ImageDraw, cell: Char, left: int, top: int) -> None:
    is_shade = len(cell.fg) == 6 and all(digit in string.hexdigits for digit in cell.fg)
    ink, paper = PALETTE.get(cell.fg, f"#{cell.fg}" if is_shade else INK), PAPER
    if cell.reverse:
        ink, paper = paper, ink
    right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
    canvas.rectangle((left, top, right, bottom), fill=paper)
    # A font's blocks leave seams between cells.
    if cell.data in UPRIGHT_BARS:
        height = (UPRIGHT_BARS.index(cell.data) + 1) * CELL_HEIGHT // 8
        canvas.rectangle((left, bottom - height + 1, right, bottom), fill=ink)
    elif cell.data in LYING_BARS:
        canvas.rectangle((left, top, left + LYING_BARS.index(cell.data), bottom), fill=ink)
    elif "⠀" <= cell.data <= "⣿":
        # The font has no braille.
        for bit, (column, row) in enumerate(BRAILLE_DOTS):
            if (ord(cell.data) - 0x2800) >> bit & 1:
                x, y = left + 1 + column * 4, top + 1 + row * CELL_HEIGHT // 4
                canvas.rectangle((x, y, x + 2, y + 2), fill=ink)
    else:
        canvas.text((left, top), cell.data, font=FONTS[cell.bold], fill=ink)


def photograph(screen: pyte.Screen) -> Image.Image:
    size = (COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN)
    picture = Image.new("RGB", size, PAPER)
    canvas = ImageDraw.Draw(picture)
    for row, cells in screen.buffer.items():
        for column, cell in cells.items():
            draw_cell(canvas, cell, MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT)
    return picture


def watch(terminal: int, stream: pyte.ByteStream, seconds: float) -> None:
    """Goes on past `seconds` until the screen is whole."""
    end = time.monotonic() + seconds
    while select.select([terminal], [], [], 0.02)[0] or time.monotonic() < end:
        if select.select([terminal], [], [], 0)[0]:
            stream.feed(os.read(terminal, 1 << 16))


def film(arguments: list[str], warm_up_seconds: float, script: Script) -> list[Image.Image]:
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (ROWS, COLUMNS))
    command = [str(ASSETS.parent / "target/release/profmon"), *arguments]
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    frames: list[Image.Image] = []
    environment = {"COLORTERM": "truecolor"}
    with subprocess.Popen(command, stdin=device, stdout=device, env=environment) as demo:
        try:
            watch(terminal, stream, warm_up_seconds)
            for keys, seconds, still in script:
                os.write(terminal, keys.encode())
                for _ in range(round(seconds / FRAME_SECONDS)):
                    watch(terminal, stream, FRAME_SECONDS)
                    frames.append(photograph(screen))
                if still:
                    frames[-1].quantize(128).save(ASSETS / f"{still}.png", optimize=True)
        finally:
            demo.terminate()
    return frames


def main() -> None:
    subprocess.run(["cargo", "build", "--release"], cwd=ASSETS.parent, check=True)
    film(["demo", "server"], 12, SERVER_SCRIPT)
    first, *rest = film(["demo"], 36, SCRIPT)
    duration_ms = FRAME_SECONDS * 1000
    first.save(ASSETS / "demo.gif", save_all=True, append_images=rest, duration=duration_ms, loop=0)


if __name__ == "__main__":
    main()
