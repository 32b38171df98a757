"""A fit from the classes' descriptions, and from as many labels as there are."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qbench.base.notices import InputError, listening, note, tell, warn
from qbench.base.threads import one_thread
from qbench.estimation.drift import Profile
from qbench.estimation.fitted import Fitted
from qbench.estimation.recipe import Recipe
from qbench.estimation.trained import Trained
from qbench.files.labels import FEWEST_ROWS
from qbench.methods.aggregators.counting import Cc
from qbench.methods.contracts import Learned, Validation
from qbench.methods.pipeline import calibrated
from qbench.methods.representations.class_names import from_descriptions
from qbench.methods.representations.embedding import MayEmbed
from qbench.methods.representations.linear import Linear

# With fewer, a correction adds more noise than it takes bias from good descriptions.
_ROWS_A_CLASS_TO_CORRECT = 40


def fit_described(
    recipe: Recipe,
    texts: np.ndarray,
    described: Mapping[object, str],
    labels: np.ndarray,
    groups: np.ndarray | None,
    ordered: bool,
) -> Fitted:
    """`labels` are class numbers, or -1. As they grow, they guide the descriptions' classifier,
    then check it, and at last train `auto`, with that classifier as a member of the stack."""
    parts, classes = recipe.method.parts(None, recipe.chosen, recipe.preset), list(described)
    assert isinstance(parts.learner, MayEmbed)
    kept, descriptions = np.flatnonzero(labels >= 0), list(described.values())
    can_check = np.bincount(labels[kept], minlength=len(classes)).min() >= FEWEST_ROWS
    if not can_check and (recipe.tune or ordered):
        raise InputError(f"--tune and --ordered need {FEWEST_ROWS} labelled rows of each class.")
    if not can_check and len(kept):
        warn(f"Some class has under {FEWEST_ROWS} labelled rows, too few to check the model by.")
    guides = np.full_like(labels, -1) if can_check else labels
    with one_thread("blas"):
        found = from_descriptions(parts.learner.frozen, descriptions, texts, guides, recipe.seed)
    classifier, held = Linear(*found), None
    if can_check:
        held = replace(Validation.of(classifier.encode(texts[kept]), labels[kept]), ordered=ordered)
        task = recipe.task(
            texts[kept], held.labels, None if groups is None else groups[kept], ordered
        )
        heard: list[tuple[str, str]] = []
        with listening(lambda *said: heard.append(said)):
            stacked = recipe.fit_task(replace(task, described=found), classes, held.labels)
        if recipe.tune or _is_better(stacked.model.validation, held):
            for said in heard:
                tell(*said)
            return replace(stacked, descriptions=descriptions)
        note(f"The {len(kept):,} labels give the intervals, and are too few to improve the model.")
    explanation = "It counts the answers of a classifier made from the classes' descriptions."
    model = calibrated(Learned(classifier, held, explanation), Cc(), True, recipe.seed)
    profile = Profile.fit(texts, np.zeros_like(labels), None, None, recipe.seed)
    fields = recipe.method.name, None, parts.settings, recipe.seed, classes, (), model, profile
    trained = Trained.of(texts[kept], labels[kept], None) if len(kept) else None
    if trained:
        trained = replace(trained, class_rows=np.bincount(labels[kept], minlength=len(classes)))
    return Fitted(*fields, trained=trained, descriptions=descriptions)


def _is_better(stacked: Validation | None, described: Validation) -> bool:
    """With few labels, only if it is right more often by two standard errors (McNemar's test)."""
    assert stacked is not None
    ours, theirs = (v.without_sketch.rows.argmax(axis=1) == v.labels for v in (stacked, described))
    is_enough = len(ours) >= _ROWS_A_CLASS_TO_CORRECT * stacked.n_classes
    return is_enough or ours.sum() - theirs.sum() > 2 * np.sqrt((ours != theirs).sum())
