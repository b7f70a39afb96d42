"""The reference of a chain on the GPU. A thread has some columns of one row, and goes through all its keys."""

from collections.abc import Sequence

from ..ir import LOWEST_SCORE, PRODUCT, ROW_MAX, ROW_SUM, SUM, TERM, ChainOperator, Expr, Loop, loads
from ._chain_terms import PRODUCT_NORM, ROW_DOUBT, chain_terms
from ._cuda_loops import block, coordinates, index_type_for, loop_values
from ._cuda_printer import CPrinter, CValue
from ._tolerance import NORM

_MOST_COLUMNS = 64  # Their sums fill a thread's registers.
_MOST_HELD_QUERIES = 1024
_DOUBLES = (PRODUCT, PRODUCT_NORM, TERM, ROW_MAX, ROW_SUM, ROW_DOUBT, SUM, NORM)


def chain_body(operator: ChainOperator) -> list[str]:
    return _Printer(operator).body()


class _Printer:
    def __init__(self, operator: ChainOperator) -> None:
        self._operator, self._terms = operator, chain_terms(operator)
        terms, self._depth = self._terms, operator.chain.product.reduce
        self._loops = [*operator.spatial, operator.key, *self._depth]
        exprs = (
            terms.query,
            terms.keys,
            terms.value,
            terms.score,
            terms.weight,
            terms.summand,
            terms.expected,
        )
        self._index = index_type_for(operator, exprs, self._loops)
        self._length = operator.chain.product.reduce_length
        self._width = min(operator.column_count, _MOST_COLUMNS)
        read = (load.tensor for each in (terms.query, terms.keys, terms.value) for load in loads(each))
        self._real = "float" if all(tensor.bits <= 16 for tensor in read) else "double"

    def body(self) -> list[str]:
        operator, terms, width = self._operator, self._terms, self._width
        rows = [loop for loop in operator.spatial if loop not in operator.columns]
        row_count = operator.output.size // operator.column_count
        item = [
            f"const long long row = item % {row_count}, first_column = item / {row_count} * {width};",
            *coordinates("row", rows, self._index),
            *self._hold_queries(),
            f"double {ROW_MAX.name} = {LOWEST_SCORE!r}, {ROW_SUM.name} = 0, {ROW_DOUBT.name} = 0;",
            f"double sums[{width}] = {{}};",
            f"{self._real} squares[{width}] = {{}};",
        ]
        if operator.chain.is_softmax:
            raised = f"if ({{0}} > {ROW_MAX.name}) {ROW_MAX.name} = {{0}};"
            item += self._for_keys(self._statements([terms.score], raised))
        adding = [
            *self._statements([terms.term], f"{TERM.name} = {{0}};"),
            *self._statements(
                [terms.weight, terms.weight_doubt, terms.summand, terms.summand_doubt],
                f"weight = {{0}}, doubt = {{1}}, {ROW_SUM.name} += {{2}}, {ROW_DOUBT.name} += {{3}};",
            ),
            *self._for_columns(
                self._statements(
                    [terms.value],
                    "sums[at] += weight * {0}, squares[at] += doubt * {0} * doubt * {0};",
                    self._real,
                )
            ),
        ]
        item += self._for_keys([f"double {TERM.name}, weight;", f"{self._real} doubt;", *adding])
        strides = zip(operator.spatial, operator.output.strides, strict=True)
        offsets = (f"(long long)loop_{loop.name} * {stride}" for loop, stride in strides)
        stores = self._statements(
            [terms.expected, terms.tolerance], "expected[place] = {0}, tolerance[place] = {1};"
        )
        item += [
            "// Only these copies are indexed at run time, so the sums stay in registers.",
            f"double totals[{width}], norms[{width}];",
            *self._for_columns(["totals[at] = sums[at], norms[at] = squares[at];"]),
            *self._for_columns(
                [
                    f"const long long place = {' + '.join(offsets)} - first;",
                    f"const double {SUM.name} = totals[at], {NORM.name} = sqrt(norms[at]);",
                    *block("if (place >= 0 && place < count)", stores),
                ],
                unroll="1",
            ),
        ]
        items = row_count * -(-operator.column_count // width)
        return block(f"for (long long item = THREAD; item < {items}LL; item += THREADS)", item)

    def _statements(self, exprs: Sequence[Expr], use: str, real: str = "double") -> list[str]:
        """A scope that computes the expressions, and puts them into the braces of `use`."""
        known = loop_values(self._loops, self._index) | {
            each.name: CValue(each.name, "double") for each in _DOUBLES
        }
        printer = CPrinter(known, self._index, real)
        texts = [printer.value(expr).text for expr in exprs]
        return block("", [*printer.lines, use.format(*texts)])

    def _for_depth(self, body: Sequence[str]) -> list[str]:
        places = coordinates("step", self._depth, self._index)
        return [
            "#pragma unroll 8",
            *block(f"for (int step = 0; step < {self._length}; ++step)", [*places, *body]),
        ]

    def _hold_queries(self) -> list[str]:
        """Neighbouring threads have different rows, so their reads of global memory would not be neighbours."""
        if self._length > _MOST_HELD_QUERIES:
            return []
        holding = self._statements([self._terms.query], "queries[step] = {0};", self._real)
        return [f"{self._real} queries[{self._length}];", *self._for_depth(holding)]

    def _for_keys(self, body: Sequence[str]) -> list[str]:
        terms, key, real = self._terms, self._operator.key, self._real
        is_held = self._length <= _MOST_HELD_QUERIES
        product = f"const {real} term = {{0}} * {'queries[step]' if is_held else '{1}'};"
        adding = f"{product} {PRODUCT.name} += term, squared += term * term;"
        each = [
            f"double {PRODUCT.name} = 0;",
            f"{real} squared = 0;",
            *self._for_depth(self._statements([terms.keys, *[terms.query] * (not is_held)], adding, real)),
            f"const double {PRODUCT_NORM.name} = sqrt((double)squared);",
            *body,
        ]
        name = f"loop_{key.name}"
        return block(f"for ({self._index} {name} = 0; {name} < {key.extent}; ++{name})", each)

    def _for_columns(self, body: Sequence[str], unroll: str = "") -> list[str]:
        columns: Sequence[Loop] = self._operator.columns
        inside = [*coordinates("(first_column + at)", columns, self._index), *body]
        exists = f"if (first_column + at < {self._operator.column_count})"
        return [
            f"#pragma unroll {unroll}",
            *block(f"for (int at = 0; at < {self._width}; ++at)", block(exists, inside)),
        ]
