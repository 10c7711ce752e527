"""A comparison as an SVG of bars: a row for each setting and a panel for each measure, on a scale of its own."""

from xml.sax.saxutils import escape

from results import Measure, Result, format_rate, format_ratio

MARGIN = 20
NAME_WIDTH, BAR_WIDTH, FIGURE_WIDTH = 110, 200, 110  # across a panel
PANEL_WIDTH = NAME_WIDTH + BAR_WIDTH + FIGURE_WIDTH
LINE, BAR_HEIGHT, SETTING_HEIGHT = 24, 18, 136
TANDEM_COLOUR, PEER_COLOUR = "#1f6feb", "#8c959f"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _panel(left: int, top: int, measure: Measure) -> list[str]:
    bars = [
        (f"Tandem, {mode}" if mode else "Tandem", rate, measure.ratio(mode), TANDEM_COLOUR)
        for mode, rate in measure.tandem.items()
    ]
    bars.append((measure.peer_name, measure.peer, None, PEER_COLOUR))
    longest = max(rate or 0 for _, rate, _, _ in bars)
    start = left + NAME_WIDTH
    parts = [_text(start, top, measure.title, 'fill="#59636e"')]
    for line, (name, rate, ratio, colour) in enumerate(bars, 1):
        y = top + line * LINE
        length = BAR_WIDTH * rate / longest if rate else 0
        figure = format_rate(rate) + (f" ({format_ratio(ratio)})" if ratio else "")
        parts += [
            _text(start - 8, y, name, 'text-anchor="end"'),
            f'<rect x="{start}" y="{y - 14}" width="{length:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>',
            _text(start + length + 6, y, figure if rate else "not measured"),
        ]
    return parts


def svg(result: Result) -> str:
    settings = result.settings()
    width, height = 2 * (MARGIN + PANEL_WIDTH), 2 * MARGIN + len(settings) * SETTING_HEIGHT + LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(result.caption())}</title>",
        # A white background keeps the chart legible on a dark page.
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
    ]
    for row, (title, measures) in enumerate(settings.items()):
        top = MARGIN + 14 + row * SETTING_HEIGHT
        parts.append(_text(MARGIN, top, title, 'font-size="15" font-weight="bold"'))
        for column, measure in enumerate(measures):
            parts += _panel(MARGIN + column * PANEL_WIDTH, top + LINE, measure)
    parts += [_text(MARGIN, height - MARGIN, result.caption(), 'fill="#59636e"'), "</svg>"]
    return "\n".join(parts) + "\n"
