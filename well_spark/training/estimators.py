"""The learner in scikit-learn's manner: `WellLearner` for many concepts at once, and `WellClassifier` for one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from well_spark.core.errors import InputError, validated
from well_spark.core.provenance import Provenance
from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.detector.labels import Labels
from well_spark.learning.settings import QUESTIONS, Curriculum, Loss, Method, Regulariser, TrainSettings
from well_spark.learning.video.bags import Bags, starts_of
from well_spark.media.text_side import TextSide
from well_spark.model.decisions import Decisions, Items, decide
from well_spark.text.concepts import Concept, name_key
from well_spark.text.settings import MAX_GROUPED
from well_spark.text.tokens import tokenise, without_markup
from well_spark.training.arrays import Collection, ConceptFit, learn
from well_spark.training.inheritance import inherited

DEFAULT = TrainSettings()


@dataclass(kw_only=True, repr=False, eq=False)
class _Well(BaseEstimator):
    method: Method = DEFAULT.method
    loss: Loss = DEFAULT.loss
    c: float | None = DEFAULT.c
    iterations: int = DEFAULT.iterations
    regulariser: Regulariser = DEFAULT.regulariser
    curriculum: Curriculum = DEFAULT.curriculum
    age: float | None = DEFAULT.age
    age_step: float = DEFAULT.age_step
    pace_negatives: bool = DEFAULT.pace_negatives
    keep_positives: float = DEFAULT.keep_positives
    keep_negatives: float = DEFAULT.keep_negatives
    leave_one_out: bool = DEFAULT.leave_one_out
    dimensions: int = DEFAULT.dimensions
    random_state: int | np.random.RandomState | None = 0

    def _settings(self, **fixed: Any) -> TrainSettings:
        chosen = {name: value for name, value in self.get_params().items() if name in TrainSettings.model_fields}
        settings = validated(TrainSettings, chosen | fixed)
        if note := settings.ignored():
            warnings.warn(note, stacklevel=3)
        return settings

    def _seed(self) -> int:
        """A number is used as it is, and so gives the same detectors as the same `seed` does on Spark."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


@dataclass(kw_only=True, repr=False, eq=False)
class WellLearner(_Well):
    """A linear detector for each column of a matrix of web labels, which may be wrong or missing.

    Parameters
    ----------
    method : str, default="well"
        WELL, or one of the baselines: "batch", "spl", "adaboost", "hard_negatives" or "baby_learning".
    loss, c
        The SVM's loss and its C. By default, each detector chooses its own C.
    iterations, regulariser, curriculum, age, age_step, pace_negatives, keep_positives, keep_negatives, leave_one_out
        WELL's schedule, as the keys of the same names in the config's `train` section.
    dimensions : int, default=256
        The most columns that preprocessing keeps of the features.
    relations : bool, default=True
        Whether to try features made of the concepts' relations, where data is plentiful.
    min_matches, max_matches : int
        The fewest labels that a concept needs, and the most that it learns from.
    background_mb : float, default=256
        The size of the negative sample, in megabytes.
    model : str, optional
        The vision-language model that the rows are image embeddings of. Its zero-shot scores are then used too.
    n_jobs : int, optional
        How many concepts train at once. Up to four run in threads. A large job with more uses worker processes.
    random_state : int or RandomState, default=0

    Attributes
    ----------
    detectors_ : Detectors
    concepts_ : list of str
        The names of the columns of every output.
    skipped_ : dict
        Each concept without a detector, and the reason.
    belief_, plausibility_ : sparse matrix of shape (items, concepts)
        Each label's final weight, and its probability of being right.
    history_, questions_ : dict
        For each concept, its learning curves, and the rows whose human labels would help most.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from well_spark import WellLearner
    >>> X, digit = load_digits(return_X_y=True)
    >>> learner = WellLearner().fit(X, digit[:, None] == [3, 7], concepts=["three", "seven"])
    >>> learner.predict(X[[3, 7]]).tolist()
    [[True, False], [False, True]]
    """

    relations: bool = DEFAULT.relations
    min_matches: int = DEFAULT.min_matches
    max_matches: int = DEFAULT.max_matches
    background_mb: float = DEFAULT.background_mb
    model: str | None = None
    n_jobs: int | None = None

    def fit(
        self,
        X: ArrayLike,
        Y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        concepts: Sequence[str] | None = None,
        text: Sequence[str | None] | None = None,
        trusted: Any = None,
        leads: Any = None,
        phrases: Mapping[str, Sequence[str]] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> Self:
        """Trains a detector for each concept. The matrices of labels may be sparse.

        Parameters
        ----------
        X : array of shape (items, values)
        Y : matrix of shape (items, concepts)
            Match scores. Only their order counts, and 0 is no label.
        sample_weight : array of shape (items,), optional
            Scales each item's cost in the SVM. An item with 0 is left out.
        concepts : list of str, optional
            The columns' names, unless `Y` is a DataFrame that has them.
        text : list of str, optional
            What each item's uploader typed. A missing label means less where that is little.
        trusted : matrix of shape (items, concepts), optional
            Human labels: 1 where an item is known to show a concept, -1 where it is known not to, else 0.
        leads : matrix of shape (items, concepts), optional
            Where a label rests on an expansion term, that term's number from 1. The pictures must confirm each term.
        phrases : dict, optional
            For `model`, the texts to embed in place of a concept's name, such as a description and aliases.
        groups : dict, optional
            For each group's name, the concepts of which an item shows at most one.

        Returns
        -------
        self
        """
        settings, raw = self._settings(), validate_data(self, X, dtype=np.float32)
        scores = _matrix("Y", Y, len(raw))
        names = list(map(str, getattr(Y, "columns", range(scores.shape[1])) if concepts is None else concepts))
        if not len(set(names)) == len(names) == scores.shape[1]:
            raise InputError(f"Y has {scores.shape[1]} columns. Give each a name of its own in `concepts`.")
        known, terms = (_matrix(*given, *scores.shape) for given in (("trusted", trusted), ("leads", leads)))
        if (scores.data < 0).any() or (terms.data < 0).any() or not np.isin(known.data, (-1, 1)).all():
            raise InputError("Give Y and leads no negative values, and trusted only 1, -1 and 0.")

        phrases_of = {name: (phrases or {}).get(name) or Concept(name).phrases for name in names}
        if any(isinstance(own, str) for own in phrases_of.values()):
            raise InputError("phrases: give each concept a list of texts, not one text.")
        importance, group_of = _importance(sample_weight, len(raw)), _group_of(groups or {}, names)
        width = raw.shape[1]
        embeddings = TextSide(Provenance.unnamed(width, self.model)).text_embeddings(phrases_of) if self.model else None
        collection = Collection(Bags(raw), [width], *_words(text, len(raw)), importance, embeddings, self.model)
        labels = {name: _labels(*(part[:, [at]] for part in (scores, known, terms))) for at, name in enumerate(names)}

        workers = effective_n_jobs(self.n_jobs)
        labels = inherited(labels)
        self.detectors_, fits, _ = learn(collection, labels, settings, self._seed(), workers, QUESTIONS, group_of)
        self.concepts_, self.skipped_ = self.detectors_.concepts, dict(self.detectors_.catalogue.skipped)
        if self.skipped_:
            warnings.warn(f"{len(self.skipped_):,} concepts got no detector: see `skipped_`.", stacklevel=2)
        self.questions_ = {name: fit.questions for name, fit in fits.items()}
        self.history_ = {name: fit.history for name, fit in fits.items()}
        self.belief_, self.plausibility_ = (_of_labels(fits, name, len(raw)) for name in ("belief", "plausibility"))
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores items, as a run's `scores/` does.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        array of shape (items, concepts)
        """
        return self._decide(X).score

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability that each item shows each concept.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        array of shape (items, concepts)
        """
        return self._decide(X).probability

    def predict(self, X: ArrayLike) -> Bools:
        """Whether each score reaches its concept's threshold.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        boolean array of shape (items, concepts)
        """
        return self._decide(X).shows

    def _decide(self, X: ArrayLike) -> Decisions:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float32, reset=False)
        return decide(self.detectors_, Items(self.detectors_.preprocess(features)))


class WellClassifier(ClassifierMixin, _Well):
    """A scikit-learn classifier for two classes, where labels of the second, `classes_[1]`, may be wrong.

    Parameters
    ----------
    method, loss, c, dimensions, random_state
        As in `WellLearner`.
    iterations, regulariser, curriculum, age, age_step, pace_negatives, keep_positives, keep_negatives, leave_one_out
        WELL's schedule, as in `WellLearner`.

    Attributes
    ----------
    precision_ : float
        The estimated share of positive labels that are right.
    sample_weight_ : array of shape (items,)
        How far each row's label was believed.
    history_ : list
        The learning curves.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from well_spark import WellClassifier
    >>> X, digit = load_digits(return_X_y=True)
    >>> WellClassifier().fit(X, digit == 7).predict(X[[3, 7]]).tolist()
    [False, True]
    """

    def fit(self, X: ArrayLike, y: ArrayLike, prior: ArrayLike | None = None) -> Self:
        """Trains the detector.

        Parameters
        ----------
        X : array of shape (items, values)
        y : array of shape (items,)
            Each row's class.
        prior : array of shape (items,), optional
            A match score for each row. Only its order among the positives counts.

        Returns
        -------
        self
        """
        raw, classes = validate_data(self, X, y, dtype=np.float32)
        # The rows are in memory already, so no budget holds any back.
        settings = self._settings(min_matches=1, max_matches=len(raw), background_mb=1 + raw.nbytes / 2**20)
        self.classes_ = _two_classes(classes)
        positive = classes == self.classes_[1]
        none = np.zeros(np.count_nonzero(positive), np.int64)
        labels = Labels(np.flatnonzero(positive), _confidence(prior, positive), none, none)
        self.detectors_, fits, _ = learn(Collection(Bags(raw), [raw.shape[1]]), {"": labels}, settings, self._seed())
        self.precision_, self.history_ = self.detectors_.catalogue.concepts[0].precision, fits[""].history
        self.sample_weight_ = np.ones(len(raw))
        self.sample_weight_[fits[""].items] = fits[""].belief
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The log odds of `classes_[1]`.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        array of shape (items,)
        """
        check_is_fitted(self)
        detectors, (record,) = self.detectors_, self.detectors_.catalogue.concepts
        # In double precision, so that a row's score does not depend on which rows come with it.
        rows = detectors.preprocessing.apply(validate_data(self, X, dtype=np.float32, reset=False)).astype(np.float64)
        return record.slope * (rows @ detectors.weights[0] + detectors.bias[0]) + record.intercept

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        array of shape (items, 2)
        """
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The more probable class.

        Parameters
        ----------
        X : array of shape (items, values)

        Returns
        -------
        array of shape (items,)
        """
        likely = self.decision_function(X) > 0
        return self.classes_[likely.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _matrix(name: str, given: Any, items: int, concepts: int | None = None) -> sparse.csc_matrix:
    if given is None and concepts:
        return sparse.csc_matrix((items, concepts))
    matrix = sparse.csc_matrix(check_array(given, accept_sparse=True, dtype=np.float64, input_name=name), copy=True)
    if matrix.shape != (items, concepts or matrix.shape[1]):
        raise InputError(f"{name} has shape {matrix.shape}. Give it a row for each of X's, and a column a concept.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _group_of(groups: Mapping[str, Sequence[str]], names: Sequence[str]) -> dict[str, str]:
    group_of, known = dict[str, str](), {name_key(name): name for name in names}
    for group, members in groups.items():
        if isinstance(members, str) or not len(members):
            raise InputError(f'groups: "{group}" has no list of concepts. Give it one, or remove it.')
        for member in map(str, members):
            if name_key(member) not in known:
                raise InputError(f'groups: "{member}" in "{group}" is none of the concepts. Correct its name.')
            if (first := group_of.setdefault(known[name_key(member)], str(group))) != str(group):
                raise InputError(f'groups: "{member}" is in both "{first}" and "{group}". Keep it in one.')
    if len(group_of) > MAX_GROUPED:
        raise InputError(f"groups: more than {MAX_GROUPED:,} concepts are in groups. Divide them among several fits.")
    return group_of


def _labels(scores: sparse.csc_matrix, trusted: sparse.csc_matrix, leads: sparse.csc_matrix) -> Labels:
    items = np.union1d(scores.indices, trusted.indices)
    confidence, known, expansion = (column[items].toarray().ravel() for column in (scores, trusted, leads))
    return Labels(items, confidence, known.astype(np.int64), expansion.astype(np.int64))


def _of_labels(fits: Mapping[str, ConceptFit], name: str, items: int) -> sparse.csc_matrix:
    values = np.concatenate([getattr(fit, name) for fit in fits.values()], dtype=np.float64)
    rows, starts = (
        np.concatenate([fit.items for fit in fits.values()]),
        starts_of(np.array([len(fit.items) for fit in fits.values()])),
    )
    return sparse.csc_matrix((values, rows, starts), (items, len(fits))).sorted_indices()


def _words(text: Sequence[str | None] | None, items: int) -> tuple[pa.Array | None, Ints | None]:
    if text is None:
        return None, None
    if len(text) != items:
        raise InputError(f"text has {len(text):,} entries and X has {items:,} rows. Give one a row.")
    return tokenise(without_markup(pa.array(list(text), pa.string(), from_pandas=True))).spelled(1)


def _importance(sample_weight: ArrayLike | None, items: int) -> Floats:
    if sample_weight is None:
        return np.ones(items, np.float32)
    weights = np.asarray(sample_weight, np.float32)
    if weights.shape != (items,) or not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError(f"sample_weight: give a finite weight of 0 or more for each of the {items:,} rows.")
    if not weights.any():
        raise InputError("sample_weight: every weight is zero. Give some rows more.")
    return weights


def _two_classes(labels: NDArray[Any]) -> NDArray[Any]:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise ValueError("y holds only one class. Give both positive and negative examples.")
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y holds {len(classes)} classes: "
            "fit one detector for each, for example with OneVsRestClassifier."
        )
    return classes


def _confidence(prior: ArrayLike | None, positive: Bools) -> Floats:
    """The positives' match scores, as ranks from 1."""
    if prior is None:
        return np.ones(np.count_nonzero(positive))
    scores = np.asarray(prior, np.float64)
    if scores.shape != positive.shape:
        raise ValueError(f"prior has shape {scores.shape} and X has {len(positive)} rows. Give one a row.")
    if not np.isfinite(scores[positive]).all():
        raise ValueError("prior holds NaN or infinity for a positive row. Give finite match scores.")
    return np.unique(scores[positive], return_inverse=True)[1] + 1.0
