"""Model formulas in Wilkinson-Rogers notation, such as `log(size) + species * site`.

A formula is only parsed. It is never evaluated as code, which is why patsy and formulaic are not used.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NoReturn

from ..errors import InputError

MAX_FORMULA_LENGTH = 2000
MAX_TERM_COUNT = 128
_MAX_NESTING_DEPTH = 20

type Transform = Literal["", "log", "factor"]

_TRANSFORMS: dict[str, Transform] = {"log": "log", "factor": "factor", "as.factor": "factor", "c": "factor"}
# An unquoted name may contain spaces.
_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<operator>[-+*/:^()~])|`(?P<backtick>[^`]+)`|"(?P<double>[^"]+)"|'(?P<single>[^']+)'"""
    r"""|(?P<name>[^-+*/:^()~`"'\s][^-+*/:^()~`"]*))"""
)
_QUOTING_HINT = "Put quotation marks around a name that contains ( ) + - * / : or ^"
_PLAIN_NAME_PATTERN = re.compile(r"[^\W\d][\w. ]*")


@dataclass(frozen=True)
class Variable:
    """The attribute `name`, with an optional `transform`."""

    name: str
    transform: Transform = ""

    def __str__(self) -> str:
        return f"{self.transform}({self.name})" if self.transform else self.name


type Term = tuple[Variable, ...]
type _TermList = list[frozenset[Variable]]


def parse_formula(formula: str) -> tuple[Term, ...]:
    """Return the terms of `formula` in R's order: by degree, then as written. A response before `~` is ignored."""
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(f"formula: has {len(formula):,} characters, and the limit is {MAX_FORMULA_LENGTH:,}")
    return _FormulaParser(formula).parse_terms()


def list_variables(terms: Iterable[Term]) -> list[Variable]:
    """Return the distinct variables of `terms`, in order of first occurrence."""
    return list(dict.fromkeys(variable for term in terms for variable in term))


def format_term(term: Term) -> str:
    return ":".join(map(str, term))


def quote_name(name: str) -> str:
    """Return the attribute `name` as it must be written in a formula."""
    return name if _PLAIN_NAME_PATTERN.fullmatch(name) else f"`{name}`" if "'" in name else f"'{name}'"


class _FormulaParser:
    """A recursive-descent parser. From the lowest precedence, the operators are `+ -`, `* /`, `:` and `^`."""

    def __init__(self, formula: str) -> None:
        self._formula = " ".join(formula.split())
        self._variables: list[Variable] = []
        self._depth = 0
        # A stack of (token type, text), with the next token last.
        self._tokens = [("end", ""), *reversed(self._split_tokens())]

    def parse_terms(self) -> tuple[Term, ...]:
        if ("operator", "~") in self._tokens:
            del self._tokens[self._tokens.index(("operator", "~")) :]
        terms = self._parse_sum()
        if len(self._tokens) > 1:
            self._raise_unexpected_token("an operator")
        if not terms:
            self._raise_error("has no terms")
        return tuple(tuple(sorted(term, key=self._variables.index)) for term in sorted(terms, key=len))

    def _split_tokens(self) -> list[tuple[str, str]]:
        tokens = []
        position = 0
        while position < len(self._formula):
            match = _TOKEN_PATTERN.match(self._formula, position)
            if not match or not match.lastgroup:
                self._raise_error("has an unmatched quotation mark")
            tokens.append((match.lastgroup, match[match.lastgroup].strip()))
            position = match.end()
        if tokens.count(("operator", "~")) > 1:
            self._raise_error("has more than one ~")
        return tokens

    def _parse_sum(self) -> _TermList:
        terms = self._parse_product()
        while operator := self._pop_operator("+-"):
            operand = self._parse_product()
            if operator == "+":
                terms = self._merge_terms(terms, operand)
            elif not operand:
                self._raise_error("the intercept cannot be removed")
            elif set(operand) <= set(terms):
                terms = [term for term in terms if term not in operand]
            else:
                self._raise_error(f"subtracts a term that it does not have. {_QUOTING_HINT}")
        return terms

    def _parse_product(self) -> _TermList:
        terms = self._parse_interaction()
        while operator := self._pop_operator("*/"):
            operand = self._parse_interaction()
            if operator == "*":
                terms = self._merge_terms(terms, operand, _cross_terms(terms, operand))
            else:
                enclosing_term = frozenset(variable for term in terms for variable in term)
                terms = self._merge_terms(terms, _cross_terms([enclosing_term], operand))
        return terms

    def _parse_interaction(self) -> _TermList:
        terms = self._parse_power()
        while self._pop_operator(":"):
            terms = self._merge_terms(_cross_terms(terms, self._parse_power()))
        return terms

    def _parse_power(self) -> _TermList:
        base_terms = self._parse_operand()
        if not self._pop_operator("^"):
            return base_terms
        if not re.fullmatch("[1-9]", self._tokens[-1][1]):
            self._raise_unexpected_token("a degree from 1 to 9")
        if len(base_terms) < 2:
            self._raise_error("^ expands the interactions of a sum, as in (a + b)^2; put a square in a column")
        terms = base_terms
        for _ in range(int(self._tokens.pop()[1]) - 1):
            terms = self._merge_terms(terms, _cross_terms(terms, base_terms))
        return terms

    def _parse_operand(self) -> _TermList:
        if self._pop_operator("("):
            self._depth += 1
            if self._depth > _MAX_NESTING_DEPTH:
                self._raise_error(f"has more than {_MAX_NESTING_DEPTH} nested parentheses")
            terms = self._parse_sum()
            self._depth -= 1
            self._pop_closing_parenthesis()
            return terms
        if self._tokens[-1] == ("name", "1"):
            self._tokens.pop()
            return []  # The intercept is in every model.
        variable = Variable(self._pop_name())
        if self._pop_operator("("):
            if variable.name.lower() not in _TRANSFORMS:
                self._raise_error(f"{variable.name!r} is not the function log or factor. {_QUOTING_HINT}")
            variable = Variable(self._pop_name(), _TRANSFORMS[variable.name.lower()])
            self._pop_closing_parenthesis()
        self._variables.append(variable)
        return [frozenset([variable])]

    def _merge_terms(self, *term_lists: _TermList) -> _TermList:
        terms = list(dict.fromkeys(term for term_list in term_lists for term in term_list))
        if len(terms) > MAX_TERM_COUNT:
            self._raise_error(f"expands to more than the limit of {MAX_TERM_COUNT} terms")
        return terms

    def _pop_operator(self, operators: str) -> str:
        """Remove and return the next token if it is one of `operators`. Otherwise return ""."""
        token_type, text = self._tokens[-1]
        return self._tokens.pop()[1] if token_type == "operator" and text in operators else ""

    def _pop_name(self) -> str:
        if self._tokens[-1][0] in ("operator", "end"):
            self._raise_unexpected_token("a name")
        return self._tokens.pop()[1]

    def _pop_closing_parenthesis(self) -> None:
        if not self._pop_operator(")"):
            self._raise_unexpected_token("')'")

    def _raise_unexpected_token(self, expected: str) -> NoReturn:
        token_type, text = self._tokens[-1]
        self._raise_error(f"expected {expected}, got {'the end' if token_type == 'end' else repr(text)}")

    def _raise_error(self, cause: str) -> NoReturn:
        raise InputError(f"formula {self._formula!r}: {cause}")


def _cross_terms(left_terms: _TermList, right_terms: _TermList) -> _TermList:
    return [left | right for left in left_terms for right in right_terms]
