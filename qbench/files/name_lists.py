"""Lists of classes or columns, whose names may hold the comma that separates them."""

from collections.abc import Callable, Iterable, Sequence


def rejoined(
    pieces: Sequence[object], names: Iterable[object], key: Callable[[object], str]
) -> list[str]:
    """The pieces, with each longest run that spells one of the names replaced by that name.

    A list that was not split, or whose pieces are all different names, stays as it is.
    """

    def spelling(written: Iterable[object]) -> tuple[str, ...]:
        return tuple(filter(None, map(key, ",".join(map(str, written)).split(","))))

    known, rest = {key(name): str(name) for name in names}, list(map(str, pieces))
    if "," in "".join(rest) or len(known.keys() & set(map(key, rest))) == len(rest):
        return rest
    with_commas = {spelling([name]): name for name in known.values() if "," in name}
    longest, found = max(map(len, with_commas), default=0), []
    while rest:
        ends = range(min(longest, len(rest)), 0, -1)
        end = next((end for end in ends if spelling(rest[:end]) in with_commas), 1)
        found.append(with_commas.get(spelling(rest[:end]), rest[0]))
        del rest[:end]
    return found
