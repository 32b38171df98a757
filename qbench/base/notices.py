"""Refusals, warnings and notes: all that qbench says beside its results."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training gave no usable model."""


class QbenchWarning(UserWarning):
    """A result is given, but something about it needs attention."""


Listener = Callable[[str, str], None]  # (level, message), where level is "warning" or "note"

# A context variable, because `warnings.catch_warnings` is not safe in a threaded worker.
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send warnings and notes to `listener` instead of Python's warning system."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def muted() -> AbstractContextManager[None]:
    """Drop what is said about internal trials, which the user did not ask for."""
    return listening(lambda level, message: None)


@contextmanager
def overhearing() -> Iterator[list[tuple[str, str]]]:
    """Collect what is said, which still goes where it would."""
    heard: list[tuple[str, str]] = []
    outside = copy_context()

    def pass_on(level: str, message: str) -> None:
        heard.append((level, message))
        outside.run(tell, level, message)

    with listening(pass_on):
        yield heard


def tell(level: str, message: str) -> None:
    if listener := _listener.get():
        listener(level, message)
    elif level == "warning":
        warnings.warn(message, QbenchWarning, stacklevel=3)


def warn(message: str) -> None:
    tell("warning", message)


def note(message: str) -> None:
    tell("note", message)


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Quote a few names for a message."""
    quoted = [repr(str(name)[:60]) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def unknown(what: str, name: str, known: Iterable[str], remedy: str = "") -> InputError:
    """A refusal of `name` that offers the nearest known names."""
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=3, cutoff=0.5)
    offer = (
        f"Nearest: {listed(nearest)}." if nearest else f"Known: {listed(choices, 12) or 'none'}."
    )
    return InputError(f"Unknown {what} {name!r}. {offer} {remedy}".strip())


def missing_device(platform: str) -> InputError:
    extra = "tpu" if platform == "tpu" else "cuda"
    return InputError(
        f"JAX finds no {platform.upper()}. Install the extra (pip install '.[{extra}]' in the "
        "checkout) or use --device cpu."
    )
