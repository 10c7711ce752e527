"""A comparison as Markdown: a table for each setting, then a line for each run that failed."""

from results import Measure, Result, format_rate, format_ratio


def _table(title: str, measures: list[Measure]) -> str:
    lines = [f"| {title} | Tandem | {measures[0].peer_name} | Ratio |", "|---|---|---|---|"]
    for measure in measures:
        for mode, rate in measure.tandem.items():
            label = f"{measure.title}, `{mode}`" if mode else measure.title
            cells = [label, format_rate(rate), format_rate(measure.peer), format_ratio(measure.ratio(mode))]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def markdown(result: Result) -> str:
    blocks = [f"{result.caption()}.", *(_table(title, measures) for title, measures in result.settings().items())]
    if failures := [f"- `{name}` {run.failure}" for name, run in result.runs.items() if run.failure]:
        blocks.append("\n".join(failures))
    return "\n\n".join(blocks) + "\n"
