"""Test accuracy on caption bags composed from real labelled instances, as the ambiguity grows.

python -m benchmarks.candidates_captions
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from benchmarks.candidates_baselines import best_accuracy, every_candidate, instance_alone, supervised
from benchmarks.candidates_data import coco_objects, partial_label_set
from well_spark.candidates.method.estimator import MaximumMarginSet

AMBIGUITIES = ((2, 0), (2, 1), (4, 2), (6, 3))  # instances in a bag, distractor names in its caption
MOST_INSTANCES = 5000
COCO_COMPONENTS = 64
TEST_SHARE = 0.3


def instances() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    photos, objects = coco_objects()
    photos = PCA(COCO_COMPONENTS, random_state=0).fit_transform(photos)
    sets = {"digits": load_digits(return_X_y=True), "COCO": (photos, objects)}
    for title in ("BirdSong", "Lost"):
        X, table = partial_label_set(title.lower())
        sets[title] = X, table["truth"].to_numpy(object)
    return sets


def with_unnamed(labels: np.ndarray) -> np.ndarray:
    """Every fourth class is one that no caption names, so its instances are null."""
    unnamed = sorted(set(labels))[3::4]
    return np.array([None if label in unnamed else str(label) for label in labels], object)


def compose(
    labels: np.ndarray, size: int, distractors: int, rng: np.random.Generator
) -> tuple[list[list[str]], np.ndarray]:
    """Deal the rows into bags in which no name occurs twice. Returns each row's caption and bag."""
    bags: list[list[int]] = []
    unfilled: list[list[int]] = []
    for row in rng.permutation(len(labels)):
        bag = next((bag for bag in unfilled if labels[row] is None or labels[row] not in labels[bag]), None)
        if bag is None:
            bags.append(bag := [])
            unfilled.append(bag)
        bag.append(row)
        if len(bag) == size:
            unfilled.remove(bag)

    all_names = set(labels) - {None}
    captions, bag_of_row = [], np.empty(len(labels), int)
    for number, bag in enumerate(bags):
        present = set(labels[bag]) - {None}
        absent = rng.permutation(sorted(all_names - present)).tolist()
        captions.append(sorted(present) + absent[:distractors])
        bag_of_row[bag] = number
    return [captions[number] for number in bag_of_row], bag_of_row


def main() -> None:
    print("| data | bag, distractors | supervised | MMS | no handicap | every candidate | instance alone |")
    print("|---|---|---|---|---|---|---|")
    for title, (features, classes) in instances().items():
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(classes))[:MOST_INSTANCES]
        test, train = np.split(rows, [int(TEST_SHARE * len(rows))])
        labels = with_unnamed(classes)
        X, X_test, truth = features[train], features[test], labels[test]
        ceiling = best_accuracy(supervised(X, labels[train], X_test), truth)
        for size, distractors in AMBIGUITIES:
            names, bags = compose(labels[train], size, distractors, rng)
            tuned = MaximumMarginSet().fit(X, names, bags)
            unaided = MaximumMarginSet(regularisation=tuned.plan_.regularisation, null_handicap=0)
            models = tuned, unaided.fit(X, names, bags)
            figures = [
                ceiling,
                *(100 * np.mean(model.predict(X_test) == truth) for model in models),
                best_accuracy(every_candidate(X, names, X_test), truth),
                best_accuracy(instance_alone(X, names, X_test), truth),
            ]
            print(
                f"| {title} | {size}, {distractors} |",
                " | ".join(f"{f:.1f}" for f in figures),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
