"""A generated collection that changes at random, with one output that lives through it all."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import average_precision_score

from tests.collection import rows_of, write_csv, write_features
from tests.faults import Killed, failing
from well_spark import Detectors
from well_spark.cli import main

WORDS = ["dog", "pizza", "beach", "guitar", "train"]
WIDTH = 12
SETTINGS = {
    "seed": [0, 1],
    "train.c": ["null", 0.1],
    "train.method": ["well", "batch"],
    "train.dimensions": [256, 8],
    "pool.method": ["mean", "max"],
    "match.fields.tags": [1.0, 2.0],
    "score.items": ["all", "test"],
    "score.top_per_item": ["null", 2],
    "score.top_per_concept": ["null", 50],
}
# A night may keep detectors that lack a tenth of their labels, so they are near a fresh run's and not equal to them.
LEAST_CORRELATION, MOST_AP_APART = 0.95, 0.03


class World:
    def __init__(self, folder, seed):
        self.folder, self.rng, self.told = folder, np.random.default_rng(seed), []
        self.looks = self.rng.normal(size=(len(WORDS), WIDTH)) * 1.2
        self.days, self.keyframes, self.shows = {}, {}, {}
        self.concepts, self.human_labels, self.excluded = {word: word for word in WORDS[:3]}, {}, set()
        self.settings = {"score.items": "all"}
        for _ in range(3):
            self.add_files(200)
        self._write_tables()
        paths = {key: str(folder / key) for key in ("metadata", "features")} | {"concepts": f"{folder}/concepts.txt"}
        paths |= {key: f"{folder}/{key}.csv" for key in ("trusted", "truth", "exclude")}
        rest = {"match": {"wordnet": False}, "report": {"enabled": False}, "mlflow": {"enabled": False}}
        (folder / "config.yaml").write_text(yaml.safe_dump(paths | rest | {"output": str(folder / "out")}))

    def command(self, name, *more):
        settings = [f"{key}={value}" for key, value in self.settings.items()]
        return main([name, str(self.folder / "config.yaml"), *settings, *more])

    def play(self):
        """One history."""
        changes = [
            *(self.add_files, self.add_files, self.retag, self.change_features, self.move_to_test, self.remove_files),
            *(self.unlist, self.take_down, self.add_concept, self.rename_concept, self.remove_concept),
            *(self.mark, self.mark, self.change_setting, self.change_setting),
        ]
        for _ in range(self.rng.integers(1, 4)):
            events = [self._one(changes)]
            events += [self._one([self.single_stages, self.die, self.bad_file])] * int(self.rng.random() < 0.4)
            for event in events:
                self.told.append((event.__name__, event()))
                self._write_tables()

    def _one(self, options):
        return (options := list(options))[self.rng.integers(len(options))]

    def _some(self, day):
        return [self.days[day][at] for at in self.rng.permutation(len(self.days[day]))[: self._one([1, 3, 20])]]

    def _tags(self, item):
        return ",".join(np.array(WORDS)[self.rng.random(len(WORDS)) < np.where(self.shows[item], 0.7, 0.03)])

    def _film(self, item):
        self.keyframes[item] = np.float32(self.shows[item] @ self.looks + self.rng.normal(size=(2, WIDTH)))

    def _write_metadata(self, day):
        write_csv(self.folder / f"metadata/{day}.csv", ["id", "title", "tags", "split"], self.days[day])

    def _write_features(self, day):
        ids = [row[0] for row in self.days[day]]
        rows = np.vstack([self.keyframes[item] for item in ids])
        write_features(self.folder / f"features/{day}.parquet", np.repeat(ids, 2), rows)

    def _write_tables(self):
        truth = [(item, name) for name, word in self.concepts.items() for item in self._showing(word)]
        tables = {
            "concepts.txt": "".join(f"{name}: {word}\n" for name, word in self.concepts.items()),
            "trusted.csv": pd.DataFrame([(*pair, yes) for pair, yes in self.human_labels.items()], None, _HUMAN_LABEL),
            "truth.csv": pd.DataFrame(truth, None, _HUMAN_LABEL[:2]),
            "exclude.csv": pd.DataFrame({"id": ["nobody", *sorted(self.excluded)]}),
        }
        for name, table in tables.items():
            text = table if isinstance(table, str) else table.to_csv(index=False)
            if not (path := self.folder / name).exists() or path.read_text() != text:
                path.write_text(text)

    def _showing(self, word):
        return [item for item, shows in self.shows.items() if shows[WORDS.index(word)]]

    def add_files(self, size=None):
        day, size = f"day{len(self.shows)}", size or self._one([6, 6, 30, 200])
        self.days[day] = []
        for at in range(size):
            self.shows[item := f"{day}-{at}"] = self.rng.random(len(WORDS)) < 0.2
            self.days[day].append([item, "a clip", self._tags(item), "test" if at % 3 == 0 else "train"])
            self._film(item)
        self._write_metadata(day)
        self._write_features(day)
        return day, size

    def retag(self):
        for row in self._some(day := self._one(self.days)):
            row[2] = self._tags(row[0])
        self._write_metadata(day)
        return day

    def change_features(self):
        for row in self._some(day := self._one(self.days)):
            self._film(row[0])
        self._write_features(day)
        return day

    def move_to_test(self):
        for row in self._some(day := self._one(self.days)):
            row[3] = "train" if row[3] == "test" else "test"
        self._write_metadata(day)
        return day

    def remove_files(self):
        day = self._one(self.days)
        if sum(len(rows) for other, rows in self.days.items() if other != day) < 400:
            return None
        del self.days[day]
        (self.folder / f"metadata/{day}.csv").unlink()
        (self.folder / f"features/{day}.parquet").unlink()
        return day

    def unlist(self):
        """Its features stay."""
        if len(self.days[day := self._one(self.days)]) < 4:
            return None
        item = self.days[day].pop()[0]
        self._write_metadata(day)
        return item

    def take_down(self):
        """Or put back."""
        is_back = self.excluded and self.rng.random() < 0.3
        item = self._one(sorted(self.excluded) if is_back else [row[0] for row in self.days[self._one(self.days)]])
        self.excluded ^= {item}
        return item

    def add_concept(self):
        if new := [word for word in WORDS if word not in self.concepts.values()]:
            self.concepts[new[0]] = new[0]
        return new[:1]

    def rename_concept(self):
        word = self.concepts.pop(name := self._one(self.concepts))
        self.concepts[f"my {word}" if name == word else word] = word
        return name

    def remove_concept(self):
        return self.concepts.pop(self._one(self.concepts)) if len(self.concepts) > 2 else None

    def mark(self):
        if self.human_labels and self.rng.random() < 0.3:
            return self.human_labels.popitem()
        name = self._one(self.concepts)
        for row in self._some(self._one(self.days)):
            self.human_labels[row[0], name] = int(self.shows[row[0]][WORDS.index(self.concepts[name])])
        return name

    def change_setting(self):
        key = self._one(SETTINGS)
        first, second = SETTINGS[key]
        self.settings[key] = second if self.settings.get(key, first) == first else first
        return key, self.settings[key]

    def single_stages(self):
        """One may refuse, since another has to come first."""
        names = [self._one(["match", "pool", "train", "score", "evaluate"]) for _ in range(self.rng.integers(1, 3))]
        assert {self.command(name) for name in names} <= {0, 2}, self.told
        return names

    def die(self):
        """From some call on, nothing more can be read or written."""
        with suppress(Killed), failing(calls := int(self.rng.integers(50, 2500))):
            self.command("run")
        shutil.rmtree(self.folder / "out/_work/locks", ignore_errors=True)  # a dead process's lock lapses
        return calls

    def bad_file(self):
        bad = write_features(self.folder / "features/bad.parquet", ["bad"], [[np.nan] * WIDTH])
        assert self.command("run") == 2, self.told
        bad.unlink()

    def check(self):
        """Returns how far the detectors are from a fresh run's: the least correlation, and the gap in mAP."""
        ours, fresh = self.folder / "out", self.folder / "fresh"
        shutil.rmtree(fresh, ignore_errors=True)
        assert (self.command("run"), self.command("run", f"output={fresh}", "truth=null")) == (0, 0), self.told
        listed = {row[0]: row[3] for rows in self.days.values() for row in rows if row[0] not in self.excluded}
        assert rows_of(ours / "items", "id", "split") == sorted(listed.items()), self.told
        for table, *columns in (("features", "id", "features"), ("labels", "id", "concept", "score")):
            assert rows_of(ours / table, *columns) == rows_of(fresh / table, *columns), (
                table,
                self.told,
            )
        detectors = Detectors.load(ours), Detectors.load(fresh)
        assert detectors[0].concepts == detectors[1].concepts == list(self.concepts), self.told

        shown = [pd.read_parquet(ours / name)["id"] for name in ("audit", "missing", "questions")]
        learned = [*shown, *(pd.read_parquet(ours / f"_work/{name}/items.parquet")["id"] for name in _SAMPLES)]
        learned.append(pd.read_parquet(ours / "_work/fits")["label_ids"].explode().dropna())
        assert not {item for item in pd.concat(learned) if listed.get(item) == "test"}, self.told
        assert not {*pd.concat(learned)} & self.excluded, self.told
        features = pd.read_parquet(ours / "features")
        assert {*pd.concat(shown)} <= {*features["id"]}, self.told
        counts = [json.loads((one / "summary.json").read_text())["stages"] for one in (ours, fresh)]
        for stage, *facts in _COUNTED:
            assert len({tuple(one[stage]["facts"][fact] for fact in facts) for one in counts}) == 1, (stage, self.told)

        scores = [
            pd.DataFrame(one.score(np.stack(features["features"])), features["id"], one.concepts) for one in detectors
        ]
        self._check_stored(pd.read_parquet(ours / "scores"), scores[0], detectors[0], listed)
        tests = [item for item, split in listed.items() if split == "test"]
        truth = np.array([self.shows[item] for item in tests])[:, list(map(WORDS.index, self.concepts.values()))]
        maps = [average_precision_score(truth, one.loc[tests]) for one in scores]
        if all(self.settings.get(f"score.top_per_{what}", "null") == "null" for what in ("item", "concept")):
            assert abs(json.loads((ours / "evaluation.json").read_text())["map"] - maps[0]) < 1e-3, self.told
        correlation, apart = scores[0].corrwith(scores[1]).min(), abs(maps[0] - maps[1])
        assert correlation >= LEAST_CORRELATION and apart <= MOST_AP_APART, (correlation, maps, self.told)
        return correlation, apart

    def _check_stored(self, stored, scores, detectors, listed):
        """`scores/` is what today's detectors make of today's items, whatever was kept of it."""
        if self.settings["score.items"] == "test":
            scores = scores[[listed.get(item) == "test" for item in scores.index]]
        probabilities = detectors.probabilities(scores.to_numpy(np.float64))
        wanted = pd.DataFrame({"score": scores.stack(), "probability": probabilities.ravel()})
        if (most := self.settings.get("score.top_per_item", "null")) != "null":
            wanted = wanted.sort_values("probability").groupby(level=0).tail(most)
        if (most := self.settings.get("score.top_per_concept", "null")) != "null":
            wanted = wanted.sort_values("score").groupby(level=1).tail(most)
        for pair in wanted.index.intersection(list(self.human_labels)):
            wanted.loc[pair, "probability"] = self.human_labels[pair]
        stored = stored.set_index(["id", "concept"])
        assert sorted(stored.index) == sorted(wanted.index), self.told
        np.testing.assert_allclose(stored.loc[wanted.index, wanted.columns], wanted, atol=2e-3, err_msg=str(self.told))


_HUMAN_LABEL = ["id", "concept", "label"]
_SAMPLES = ("background", "topics")
_COUNTED = (
    ("match", "items", "test_items", "items_with_words", "labels"),
    ("pool", "items", "keyframes"),
    ("train", "training_items"),
    ("score", "items", "scores"),
)
