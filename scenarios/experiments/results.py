"""The file of results: a line of settings, then a line for each answer."""

import json

from pagefault import PagefaultError

_KEYS = {"trial", "arm", "score", "ending", "input_tokens", "output_tokens"}


class Results:
    def __init__(self, path, settings):
        self.path = path
        self._settings = settings
        # What follows the last line break was cut off by a kill, and is asked again.
        written = path.read_bytes() if path.exists() else b""
        self._whole = written.rfind(b"\n") + 1
        lines = [line for line in written[: self._whole].splitlines() if line.strip()]
        self._rows = self._read(lines) if written else {}

    def get(self, trial, arm):
        return self._rows.get((trial.id, arm))

    def add(self, trial, arm, fields):
        row = {"trial": trial.id, "arm": arm, **fields}
        lines = [row] if self._whole else [self._settings, row]
        with self.path.open("ab") as file:
            file.truncate(self._whole)
            self._whole += file.write("".join(f"{json.dumps(each)}\n" for each in lines).encode())
        self._rows[trial.id, arm] = row

    def _read(self, lines):
        remedy = "Name another file with --results."
        try:
            settings, *rows = map(json.loads, lines)
            is_ours = settings.get("experiment") and all(row.keys() >= _KEYS for row in rows)
        except (ValueError, AttributeError):
            is_ours = False
        if not is_ours:
            raise PagefaultError(f"{self.path} is not a file of results, or is damaged. {remedy}")
        for name, wanted in self._settings.items():
            if (found := settings.get(name)) != wanted:
                raise PagefaultError(
                    f"{self.path} was made with {name} {found!r}, not {wanted!r}. {remedy}"
                )
        return {(row["trial"], row["arm"]): row for row in rows}
