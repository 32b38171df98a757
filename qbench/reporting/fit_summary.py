"""What `fit` ends with: what the model reads, how good it is, and what to do next."""

import shlex
from pathlib import Path

from qbench.base.notices import listed
from qbench.model.fitted import UNCHECKED, Fitted
from qbench.model.inspection import confusion_of
from qbench.model.several_labels import SeveralLabels
from qbench.uncertainty.choosing import errors_of


def fit_summary(fitted: Fitted, path: Path) -> str:
    """Describe a model that was saved at `path`. Its technical choices are left to `inspect`."""
    model = shlex.quote(str(path))
    lines = [
        _job(fitted),
        *_quality(fitted),
        f"Next, estimate the shares of a new file: qbench predict {model} FILE",
        f"To see what the model learned: qbench inspect {model}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _job(fitted: Fitted) -> str:
    job = f"estimates the shares of {listed(fitted.classes)}"
    if fitted.columns is None:
        return f"The model {job}."
    names = fitted.columns.names
    columns = "column" if len(names) == 1 else "columns"
    return f"The model reads the {columns} {listed(names, 5)}, and {job}."


def _quality(fitted: Fitted) -> list[str]:
    if isinstance(fitted, SeveralLabels):
        by_label = zip(fitted.classes, fitted.by_label, strict=True)
        return [f"{listed([label])}: {' '.join(_quality(own))}" for label, own in by_label]
    if fitted.is_unchecked:
        return [UNCHECKED]
    sentences = []
    confusion = confusion_of(fitted)
    if count := confusion.sum():
        sentences.append(
            f"Tested on {count:,} rows, each left out of training for its test, it labels "
            f"{confusion.trace() / count:.1%} correctly."
        )
    errors = errors_of(fitted.model, fitted.seed)
    unknown = "Nothing could be held out to test it on, so its error is not known."
    return [*sentences, errors.expectation() if errors else unknown]
