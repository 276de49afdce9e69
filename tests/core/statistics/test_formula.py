import pytest

from morphwright.core.errors import InputError
from morphwright.core.statistics.formula import format_term, parse_formula


@pytest.mark.parametrize(
    ("formula", "expected_terms"),
    [
        ("species*site", "species|site|species:site"),
        ("coords ~ 1 + b:a + a + b + a", "a|b|b:a"),
        ("~ log( size ) + a * b", "log(size)|a|b|a:b"),
        ("a * b * c", "a|b|c|a:b|a:c|b:c|a:b:c"),
        ("a * b * c - a:b:c", "a|b|c|a:b|a:c|b:c"),
        ("(a + b + c)^2", "a|b|c|a:b|a:c|b:c"),
        ("(a + b):c + a:a", "a|a:c|b:c"),
        ("a / b / c", "a|a:b|a:b:c"),
        ("a * b:c", "a|b:c|a:b:c"),
        ("body mass * as.factor(site code)", "body mass|factor(site code)|body mass:factor(site code)"),
        ("""`a-b` + log('mass (g)') + "c:d" + Cook's größe""", "a-b|log(mass (g))|c:d|Cook's größe"),
    ],
)
def test_terms_are_expanded_and_ordered_as_in_r(formula, expected_terms):
    assert "|".join(map(format_term, parse_formula(formula))) == expected_terms


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        ("", "expected a name, got the end"),
        ("a *", "expected a name, got the end"),
        ("a ** b", r"expected a name, got '\*'"),
        ("(a + b", r"expected '\)'"),
        ("a + b)", "expected an operator"),
        ("'a + b", "unmatched quotation mark"),
        ("y ~ 1", "has no terms"),
        ("y ~ a ~ b", "more than one ~"),
        ("a - 1", "intercept"),
        ("age-group", "quotation marks"),
        ("size^2", "put a square in a column"),
        ("mass (g)", "quotation marks"),
        ("__import__('os').getcwd()", "is not the function log or factor"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "limit of 128 terms"),
        ("(" * 900 + "a" + ")" * 900, "nested parentheses"),
        ("a+" * 2000, "the limit is 2,000"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_formula_is_rejected(formula, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_formula(formula)
