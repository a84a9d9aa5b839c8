"""Lateness over time, as SVG."""

import math
from html import escape

WIDTH, HEIGHT = 640, 300
LEFT, RIGHT, TOP, BOTTOM = 64, 620, 48, 256
COLOURS = ["#0072b2", "#d55e00"]


def _text(x, y, words, anchor="middle", colour="#222"):
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">'
            f'{escape(words)}</text>')


def _rule(x1, y1, x2, y2):
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#ddd"/>'


def _points(sample, name):
    return [(max(0, point["at_ms"] - sample["start_ms"]) / 1000, max(1, point["p99"]))
            for point in sample["lines"][name]]


class Axes:
    """Wide enough for all of some samples, so that their plots can be compared by eye."""

    def __init__(self, samples):
        points = [point for sample in samples for name in sample["lines"]
                  for point in _points(sample, name)]
        longest_s = max(1, *(seconds for seconds, _ in points))
        self.step_s = next(step * 10**power for power in range(9) for step in (1, 2, 5)
                           if step * 10**power * 10 >= longest_s)
        self.steps = math.ceil(longest_s / self.step_s)
        self.decades = max(1, math.ceil(math.log10(max(late_ms for _, late_ms in points))))

    def x(self, seconds):
        return LEFT + (RIGHT - LEFT) * seconds / (self.steps * self.step_s)

    def y(self, late_ms):
        return BOTTOM - (BOTTOM - TOP) * math.log10(late_ms) / self.decades

    def draw(self):
        for late_ms in (10**decade for decade in range(self.decades + 1)):
            yield _rule(LEFT, self.y(late_ms), RIGHT, self.y(late_ms))
            yield _text(LEFT - 6, self.y(late_ms) + 4,
                        f"{late_ms} ms" if late_ms < 1000 else f"{late_ms // 1000} s", "end")
        for seconds in range(0, self.steps * self.step_s + 1, self.step_s):
            yield _rule(self.x(seconds), TOP, self.x(seconds), BOTTOM)
            yield _text(self.x(seconds), BOTTOM + 16, str(seconds))
        yield _text((LEFT + RIGHT) / 2, HEIGHT - 8, "time of arrival, in seconds")


def svg(title, sample, axes):
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
             f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
             f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>',
             _text(LEFT, 18, title, "start"), *axes.draw()]
    for index, (name, colour) in enumerate(zip(sample["lines"], COLOURS)):
        # Dots, since a line would hide the times at which nothing arrived.
        dots = "".join(f"M{axes.x(seconds):.1f} {axes.y(late_ms):.1f}h0"
                       for seconds, late_ms in _points(sample, name))
        parts += [f'<path d="{dots}" stroke="{colour}" stroke-width="4" stroke-linecap="round"/>',
                  _text(LEFT + 110 * index, 36, f"● {name}", "start", colour)]
    return "\n".join([*parts, "</svg>\n"])
