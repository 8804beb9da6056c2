"""What each event is: a failure, a planned replacement or an installation."""

import re

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.clocks import holds_dates, holds_durations
from rul_predictors.reading.lives.criteria import FALSE_WORDS, TRUE_WORDS
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_text
from rul_predictors.settings.reading import FAILURE, IGNORE, INSTALLATION, REPLACEMENT
from rul_predictors.support.wording import listing

# Words such as "repair", "fault" and "PM" mean different things at different plants, so they are asked about.
_JOB = r"( (replacement|maintenance|overhaul|change|removal|repair))?"
_WORDS = {
    FAILURE: rf"(({names.THINGS}) )?(fail|failure|failed|breakdown|broken)|(corrective|unplanned|unscheduled){_JOB}",
    REPLACEMENT: rf"(preventive|preventative|planned|scheduled){_JOB}|replace(d|ment)?|overhaul(ed)?|removed|retired",
    INSTALLATION: r"install(ed|ation)?|commission(ed|ing)|new",
}
_CALLED_OFF = r"(cancel+ed|void|rejected|duplicate)"
_ANY_WORD = "*"
_ADVICE = "Say what it means with event_kinds= (--event-kinds), as in '{word}=failure'"


def read_kinds(events: Table, columns: list[str], request: Request, ledger: Ledger) -> np.ndarray:
    """Find each event's kind. A word that the user has explained decides, in whichever column it stands.

    Args:
        events: The table of events, as saved.
        columns: Its columns other than the machine and the time.
        request: What is settled.
        ledger: Is told of events whose kind is unclear.

    Returns:
        Shape (events,). If no column could tell the kind, every event is a failure.
    """
    explained = {**request.schema.event_kinds, **(request.options.event_kinds or {})}
    words = pd.DataFrame({name: as_text(events.cells[name]).fillna("") for name in columns}, events.cells.index)
    by_user = _as_explained(words, explained, events, request, ledger)
    candidates = [name for name in columns if _may_hold_kinds(words[name], explained)]
    if not candidates:
        ledger.note("the events have no column of kinds, so each counts as a failure")
        return np.full(len(events), FAILURE, object)

    understood = {name: words[name].map({w: _kind_of(w, name) for w in words[name].unique()}) for name in candidates}
    main = _choose_column(words, understood, explained)
    kinds = by_user.fillna(understood[main].astype(object))
    if _ANY_WORD in explained:
        kinds = kinds.fillna(explained[_ANY_WORD])

    unclear = [repr(word) for word in words[main][kinds.isna()].unique()]
    ledger.blame(
        events,
        np.flatnonzero(kinds.isna()),
        lambda row: (
            f"is {words[main][row]!r}, in column {main!r}, a failure, a planned replacement or an installation? "
            f"Unclear words are {listing(unclear, 8)}. {_ADVICE.format(word=words[main][row])}, or '*=ignore' for all"
        ),
    )
    for name in candidates:
        says_failure = (understood[name] == FAILURE).to_numpy(bool, na_value=False) & (kinds == REPLACEMENT)
        is_called_off = words[name].str.lower().str.fullmatch(_CALLED_OFF) & (kinds != IGNORE)
        for row in np.flatnonzero((says_failure & by_user.isna()) | is_called_off):
            word = words[name][row]
            question = f"{words[main][row]!r} and {word!r} may disagree. {_ADVICE.format(word=word)} or '{word}=ignore'"
            ledger.blame(events, np.array([row]), question)
    return kinds.to_numpy(object)


def _as_explained(
    words: pd.DataFrame, explained: dict[str, str], events: Table, request: Request, ledger: Ledger
) -> pd.Series:
    """Return the kind that the user gave to a word in each row, if any. "ignore" outranks the others."""
    lower = words.apply(lambda column: column.str.lower())
    kinds = pd.Series(None, words.index, object)
    for word, kind in sorted(explained.items(), key=lambda pair: pair[1] == IGNORE):
        has_word = (lower == word).to_numpy(bool)
        if word.isdigit():  # A code counts only in a column of codes, and not where a cost or a count happens to match.
            has_word = has_word & [_is_explained(words[name], explained) for name in words]
        kinds[has_word.any(axis=1)] = kind
        is_named_now = word in (request.options.event_kinds or {}) and word != _ANY_WORD
        if is_named_now and not has_word.any() and not ledger.in_service and len(explained) == 1:
            raise InputError(f"{events.source} has no event that says {word!r}, as event_kinds has it")
    return kinds


def _kind_of(word: str, column: str) -> str | None:
    text = " ".join(re.findall(r"[^\W_]+", word.lower()))
    if names.is_named(column, names.FAILED) and text in (*TRUE_WORDS, *FALSE_WORDS):
        return FAILURE if text in TRUE_WORDS else REPLACEMENT
    return next((kind for kind, pattern in _WORDS.items() if re.fullmatch(pattern, text)), None)


def _is_explained(words: pd.Series, explained: dict[str, str]) -> bool:
    is_named_so = names.is_named(str(words.name), f"{names.EVENT_KIND}|{names.FAILED}")
    return is_named_so or bool(words.str.lower().isin([*explained, ""]).all() and (words != "").any())


def _may_hold_kinds(words: pd.Series, explained: dict[str, str]) -> bool:
    if _is_explained(words, explained) or set(words) == {"0", "1"}:
        return True
    has_words = words.str.contains(r"[^-+\d.,\s]").any()
    return bool(has_words and not holds_dates(words) and not holds_durations(words))


def _choose_column(words: pd.DataFrame, understood: dict[str, pd.Series], explained: dict[str, str]) -> str:
    """Pick the column of kinds: by a known word, then its name, then the share understood, then simplicity."""
    merits = {}
    for name, kinds in understood.items():
        known = (kinds.notna() | words[name].str.lower().isin(list(explained))).mean()
        merits[name] = (known > 0, names.is_named(name, names.EVENT_KIND), known, -words[name].nunique())
    return max(merits, key=merits.__getitem__)
