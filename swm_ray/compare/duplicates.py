"""One entry for each seed, since a repeat would pass for independent evidence."""

from collections.abc import Hashable, Sequence

from swm_ray.compare.entries import Entry
from swm_ray.compare.phrases import some
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.numerals import readable


def drop_duplicates(entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """The entries that count, and a warning of the others. The first with a score is kept."""
    firsts: dict[Hashable, Entry] = {}
    kept, repeats = [], []
    for entry in sorted(entries, key=lambda entry: entry.score is None):
        keys: list[Hashable] = [(entry.method, entry.task, entry.seed)]
        if entry.run:  # a copy may go by another method's name, as outside its sweep
            keys.append(digest(entry.run.results, entry.run.settings))
        first = next((firsts[key] for key in keys if key in firsts), None)
        if first is None:
            firsts.update(dict.fromkeys(keys, entry))
            kept.append(entry)
        elif entry.from_table and entry.score not in (None, first.score):
            raise InputError(
                f"{first.source} and {entry.source} give seed {entry.seed} of '{entry.method}' on "
                f"{entry.task} two scores. Renumber the seeds, or rename one method"
            )
        else:
            outcome = entry.status if entry.score is None else f"score {readable(entry.score)}"
            own = "" if entry.score == first.score else f" ({outcome})"
            repeats.append(f"{entry.source}{own} repeats {first.source}")
    warning = f"Duplicate runs count once, as the first: {some(repeats, separator='; ')}"
    return kept, [warning] if repeats else []
