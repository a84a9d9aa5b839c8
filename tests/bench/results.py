"""The samples of every figure, kept in a JSON file that successive runs add to."""

import json
import time

FAULTS = ("lost", "duplicates", "early", "corrupt", "out_of_order", "unconfirmed")


def faults_in(report):
    return {name: getattr(report, name, 0) for name in FAULTS}


class Results:
    """A figure that is measured again loses the samples that earlier runs left."""

    def __init__(self, path):
        self.path = path
        saved = json.loads(path.read_text()) if path.exists() else {}
        self.setting = saved.get("setting", {})
        self.figures = saved.get("figures", {})
        self.notes = saved.get("notes", {})
        self.fresh = set()

    def add(self, figure, value, **details):
        if figure not in self.fresh:
            self.fresh.add(figure)
            self.figures[figure] = []
        self.figures[figure].append({"value": value, "at": int(time.time()), **details})

    def samples(self, figure):
        return self.figures.get(figure, [])

    def median(self, figure):
        """The middle sample, or the lower of the middle two. None if there are none."""
        ranked = sorted(self.samples(figure), key=lambda sample: sample["value"])
        return ranked[(len(ranked) - 1) // 2] if ranked else None

    def faults(self, figure):
        """Totals over all samples, or {} for a figure that moves no messages."""
        counted = [sample["faults"] for sample in self.samples(figure) if "faults" in sample]
        return {name: sum(faults.get(name, 0) for faults in counted)
                for name in FAULTS if counted}

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        content = {"setting": self.setting, "notes": self.notes, "figures": self.figures}
        self.path.write_text(json.dumps(content, default=vars) + "\n")
        self.figures = json.loads(self.path.read_text())["figures"]
