"""The reference of a chain on the CPU. It makes the scores of only those rows that are asked for."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..ir import (
    LOWEST_SCORE,
    PRODUCT,
    ROW_MAX,
    ROW_SUM,
    SUM,
    TERM,
    ChainOperator,
    Expr,
    Loop,
    evaluate,
    variables,
)
from ._chain_terms import PRODUCT_NORM, ROW_DOUBT, ChainTerms, chain_terms
from ._tolerance import NORM

Arrays = dict[str, np.ndarray]

_SCORES_AT_ONCE = 1 << 20
_KEYS_AT_ONCE = 1 << 13


def chain_reference(operator: ChainOperator, tensors: Arrays, at: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """The exact outputs at these values of the loops, and their tolerances."""
    terms, count = chain_terms(operator), len(next(iter(at.values())))
    names = (SUM, NORM, ROW_MAX, ROW_SUM, ROW_DOUBT)
    totals = {name.name: np.empty(count) for name in names}
    rows = [loop for loop in operator.spatial if loop not in operator.columns]
    choosing = variables(terms.keys) | variables(terms.value)
    # The outputs of a group have the same keys and values.
    groups = _ranks([loop for loop in rows if loop.name in choosing], at, count)
    all_rows, all_columns = _ranks(rows, at, count), _ranks(operator.columns, at, count)
    rows_at_once = max(_SCORES_AT_ONCE // min(operator.key.extent, _KEYS_AT_ONCE), 1)
    parts = groups * (all_rows.max() + 1) + all_rows // rows_at_once
    order = np.argsort(parts, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
        _, of_rows, row = np.unique(all_rows[members], return_index=True, return_inverse=True)
        _, of_columns, column = np.unique(all_columns[members], return_index=True, return_inverse=True)
        row_loops, column_loops = (
            {name: values[members[chosen], None] for name, values in at.items()}
            for chosen in (of_rows, of_columns)
        )
        with np.errstate(all="ignore"):
            found = _Rows(operator, terms, tensors, row_loops, column_loops).totals()
        for name, values in zip(totals, found, strict=True):
            totals[name][members] = values[row, column if values.shape[1] > 1 else 0]
    expected, tolerance = (evaluate(each, at | totals, tensors) for each in (terms.expected, terms.tolerance))
    return np.broadcast_to(expected, count), np.broadcast_to(tolerance, count)


def _ranks(loops: Sequence[Loop], at: Arrays, count: int) -> np.ndarray:
    """Outputs have the same rank if they agree on these loops."""
    flat = np.zeros(count, np.int64)
    for loop in loops:
        flat = flat * loop.extent + at[loop.name]
    return np.unique(flat, return_inverse=True)[1]


class _Rows:
    """Some rows that share their keys and values. The loops of rows and of columns run down the first axis."""

    def __init__(
        self, operator: ChainOperator, terms: ChainTerms, tensors: Arrays, rows: Arrays, columns: Arrays
    ) -> None:
        self._operator, self._terms, self._tensors = operator, terms, tensors
        self._rows, self._columns = rows, columns
        self._row_count, self._column_count = (len(next(iter(each.values()))) for each in (rows, columns))

    def totals(self) -> tuple[np.ndarray, ...]:
        """SUM and NORM for each row and column, then each row's maximum, sum, and doubt of that."""
        terms, tensors = self._terms, self._tensors
        shape = (self._row_count, self._column_count)
        total, squares = np.zeros(shape), np.zeros(shape)
        largest = np.full((self._row_count, 1), LOWEST_SCORE)
        row_sum, row_doubt = np.zeros_like(largest), np.zeros_like(largest)
        if self._operator.chain.is_softmax:
            for known in self._products():
                largest = np.maximum(largest, self._scores(terms.score, known).max(axis=1, keepdims=True))
        for known in self._products():
            known[TERM.name] = self._scores(terms.term, known | {ROW_MAX.name: largest})
            keys = known[self._operator.key.name]
            values = evaluate(terms.value, self._columns | {self._operator.key.name: keys}, tensors)
            values = np.broadcast_to(values, (self._column_count, keys.size)).astype(np.float64)
            total += self._scores(terms.weight, known) @ values.T
            squares += np.square(self._scores(terms.weight_doubt, known)) @ np.square(values).T
            row_sum += self._scores(terms.summand, known).sum(axis=1, keepdims=True)
            row_doubt += self._scores(terms.summand_doubt, known).sum(axis=1, keepdims=True)
        return total, np.sqrt(squares), largest, row_sum, row_doubt

    def _scores(self, expr: Expr, known: Arrays) -> np.ndarray:
        return np.broadcast_to(evaluate(expr, known, self._tensors), known[PRODUCT.name].shape)

    def _products(self) -> Iterator[Arrays]:
        """The first product, for a run of keys at a time."""
        key, depth = self._operator.key, self._operator.chain.product.reduce
        length = self._operator.chain.product.reduce_length
        places = np.unravel_index(np.arange(length), [loop.extent for loop in depth])
        along = {loop.name: place for loop, place in zip(depth, places, strict=True)}
        queries = evaluate(self._terms.query, self._rows | along, self._tensors)
        queries = np.broadcast_to(queries, (self._row_count, length)).astype(np.float64)
        group = {name: values[0] for name, values in self._rows.items()}
        for start in range(0, key.extent, _KEYS_AT_ONCE):
            run = np.arange(start, min(start + _KEYS_AT_ONCE, key.extent))
            keys = evaluate(self._terms.keys, group | along | {key.name: run[:, None]}, self._tensors)
            keys = np.broadcast_to(keys, (run.size, length)).astype(np.float64)
            norms = np.sqrt(np.square(queries) @ np.square(keys).T)
            yield self._rows | {key.name: run, PRODUCT.name: queries @ keys.T, PRODUCT_NORM.name: norms}
