"""The table of results, in Markdown."""

from math import sqrt
from statistics import fmean

ARMS = ("baseline", "pagefault")
_Z = 1.96


def table(experiment, trials, results, judged):
    """Only questions that both have answered count."""
    groups = {}
    for trial in trials:
        if all(pair := [results.get(trial, arm) for arm in ARMS]):
            groups.setdefault(trial.condition, []).append(pair)
    if not groups:
        return "No question has both answers yet."
    groups = dict(sorted(groups.items(), key=lambda group: _natural(group[0])))
    groups["All"] = [pair for pairs in groups.values() for pair in pairs]
    measures = {"score": experiment.measure} | ({"judged": "judged right"} if judged else {})
    header = ["", "Questions"]
    header += [f"{arm}, {name}" for name in measures.values() for arm in ("Pagefault", "Baseline")]
    header += ["Better / worse", "Baseline saw", "Tokens an answer", "Unfinished"]
    rows = [[name, *_cells(pairs, measures)] for name, pairs in groups.items()]
    note = "In brackets, 95% intervals. The last two columns are Pagefault's / the baseline's."
    return _markdown(header, rows, note)


def table_without_baseline(trials, results):
    groups = {}
    for trial in trials:
        if row := results.get(trial, "pagefault"):
            groups.setdefault(trial.condition, []).append(row)
    if not groups:
        return "No question has an answer yet."
    groups = dict(sorted(groups.items()))
    groups["All"] = [row for rows in groups.values() for row in rows]
    header = ["", "Questions", "Score", "Searches a question", "Tokens a question", "Unfinished"]
    lines = [
        [
            name,
            str(len(rows)),
            _mean([row["score"] for row in rows]),
            f"{fmean(row['searches'] for row in rows):.1f}",
            _tokens(rows),
            _unfinished(rows),
        ]
        for name, rows in groups.items()
    ]
    return _markdown(header, lines, "In brackets, 95% intervals.")


def interval(scores):
    """Wilson's. For scores between 0 and 1, such as F1, it errs on the wide side."""
    n, mean = len(scores), fmean(scores)
    centre = mean + _Z**2 / (2 * n)
    reach = _Z * sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n**2))
    return max((centre - reach) / (1 + _Z**2 / n), 0), min((centre + reach) / (1 + _Z**2 / n), 1)


def _cells(pairs, measures):
    theirs, ours = zip(*pairs, strict=True)
    gains = [mine["score"] - other["score"] for other, mine in pairs]
    return [
        str(len(pairs)),
        *(_mean([row[key] for row in rows]) for key in measures for rows in (ours, theirs)),
        f"{sum(gain > 0 for gain in gains)} / {sum(gain < 0 for gain in gains)}",
        f"{fmean(row['saw'] for row in theirs):.0%}",
        " / ".join(map(_tokens, (ours, theirs))),
        " / ".join(map(_unfinished, (ours, theirs))),
    ]


def _markdown(header, rows, note):
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    return "\n".join([*lines, "", note])


def _unfinished(rows):
    return str(sum(row["ending"] != "end_turn" for row in rows))


def _mean(scores):
    low, high = interval(scores)
    return f"{fmean(scores):.0%} ({low * 100:.0f}-{high * 100:.0f})"


def _tokens(rows):
    tokens = fmean(row["input_tokens"] + row["output_tokens"] for row in rows)
    return f"{tokens:,.0f}" if tokens else "?"


def _natural(condition):
    """Puts "2 windows" before "10 windows"."""
    first = condition.split()[0]
    return (float(first) if first[0].isdigit() else 0), condition
