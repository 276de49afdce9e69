from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.stats import boxcox, boxcox_normmax, f_oneway, pearsonr, zscore
from shapes import create_blob, create_blob_model

from morphwright.core.errors import InputError
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.landmarks.distribution import point_model
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.landmarks.superimpose import superimpose
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.report.anova import build_anova_design, compute_procrustes_anova
from morphwright.core.statistics.anova import compute_effect_size, compute_term_bases, compute_term_row

RNG = np.random.default_rng(0)
# An unbalanced design, in which species has an effect, site has none, and the two are correlated.
SPECIES = np.repeat(["a", "b", "c"], [12, 10, 8])
SITE = np.repeat(["north", "south"] * 3, [10, 2, 3, 7, 2, 6])
ATTRIBUTES = {"species": SPECIES, "site": SITE, "age": RNG.uniform(1, 9, 30)}
SHAPES = RNG.normal(0, 1, (7, 2)) + RNG.normal(0, 0.05, (30, 7, 2))
SHAPES[SPECIES == "a", 0] += 0.4
LANDMARKS = Landmarks.of(SHAPES * RNG.uniform(1, 3, (30, 1, 1)))
SUPERIMPOSITION = superimpose(LANDMARKS)
MODEL = point_model(SUPERIMPOSITION)


def compute_rows(formula, attributes=ATTRIBUTES, model=MODEL):
    return {row.term: row for row in compute_procrustes_anova(model, attributes, formula).rows}


def stack_statistics(rows):
    return np.array([astuple(row)[1:] for row in rows.values()])


def compute_residual_ss(responses, *column_blocks):
    design = np.column_stack([np.ones(len(responses)), *column_blocks])
    return ((responses - design @ np.linalg.lstsq(design, responses)[0]) ** 2).sum()


@pytest.mark.parametrize("scale", [True, False])
def test_sums_of_squares_match_nested_least_squares_fits(scale):
    superimposition = superimpose(LANDMARKS, scale=scale)
    log_size = np.log(superimposition.sizes)[:, None]
    species = SPECIES[:, None] == ["b", "c"]
    site = SITE[:, None] == ["south"]
    blocks = [log_size, species, site, log_size * species, species * site]
    residual_ss = [compute_residual_ss(superimposition.tangent, *blocks[:count]) for count in range(6)]

    rows = compute_rows("log(size) * species + species * site", model=point_model(superimposition))
    assert list(rows) == ["log(size)", "species", "site", "log(size):species", "species:site", "Residuals", "Total"]
    assert [row.df for row in rows.values()] == [1, 2, 1, 2, 2, 21, 29]
    expected_ss = [*-np.diff(residual_ss), residual_ss[-1], residual_ss[0]]
    np.testing.assert_allclose([row.ss for row in rows.values()], expected_ss, rtol=1e-7)
    assert rows["species"].f == pytest.approx(expected_ss[1] / 2 / (residual_ss[-1] / 21))
    assert rows["species"].r_squared == pytest.approx(expected_ss[1] / residual_ss[0])


def test_univariate_tests_match_scipy():
    rng = np.random.default_rng(1)
    groups = np.array(list("abc") * 15)
    sizes = rng.standard_normal(45)
    responses = rng.standard_normal(45) + 0.5 * (groups == "a") + 0.2 * sizes

    expected = f_oneway(*(responses[groups == name] for name in "abc"))
    actual = compute_term_row("group", responses[:, None], compute_term_bases([[groups]]), 0)
    assert actual.f == pytest.approx(expected.statistic)
    assert actual.p == pytest.approx(expected.pvalue, abs=0.04)

    expected = pearsonr(sizes, responses)
    actual = compute_term_row("size", responses[:, None], compute_term_bases([[sizes]]), 0)
    assert actual.r_squared == pytest.approx(expected.statistic**2)
    assert actual.p == pytest.approx(expected.pvalue, abs=0.04)


def test_residual_randomisation_is_invariant_to_the_effect_of_a_preceding_term():
    responses = np.random.default_rng(2).standard_normal((30, 4))
    bases = compute_term_bases([[SPECIES], [SITE]])
    expected = compute_term_row("site", responses, bases, 1)
    actual = compute_term_row("site", responses + 50 * (SPECIES == "a")[:, None], bases, 1)
    assert (actual.f, actual.z, actual.p) == pytest.approx((expected.f, expected.z, expected.p))


def test_effect_size_matches_scipy_box_cox():
    statistics = np.append(12, np.random.default_rng(3).f(6, 40, 999))
    expected = zscore(boxcox(statistics, boxcox_normmax(statistics[1:], method="mle")))[0]
    assert compute_effect_size(statistics) == pytest.approx(expected, rel=1e-4)


def test_attributes_are_tested_together_by_default():
    assert compute_rows("site")["site"].p < 0.05
    assert compute_rows(None)["site"].r_squared < 0.2 * compute_rows("site")["site"].r_squared
    np.testing.assert_equal(stack_statistics(compute_rows(None)), stack_statistics(compute_rows("species+site+age")))
    assert list(compute_rows(None, {})) == ["log(size)", "Residuals", "Total"]


def test_default_formula_omits_columns_that_cannot_be_tested():
    remarks = ["worn", "worn", "broken"] + [""] * 27
    attributes = {"remarks": remarks, "museum": ["x"] * 30, "file": list(map(str, range(30))), "site": SITE}
    table = compute_procrustes_anova(MODEL, attributes)
    assert [(row.term, row.df) for row in table.rows] == [("site", 1), ("Residuals", 28), ("Total", 29)]
    assert [note.split(": ")[1] for note in table.notes] == ["remarks", "museum", "file"]


def test_surface_table_does_not_depend_on_modes_units_or_colour():
    model = create_blob_model(10, 100)
    attributes = {"group": list("aabbb" * 2)}
    expected = stack_statistics(compute_rows("group", attributes, model))
    np.testing.assert_equal(stack_statistics(compute_rows("group", attributes, model.truncate(1))), expected)
    examples = [
        Example(example.name, 1000 * example.registered, np.full((100, 3), index / 10))
        for index, example in enumerate(model.examples)
    ]
    coloured_model = compute_pca_model(create_blob(0, 100), examples)
    np.testing.assert_allclose(stack_statistics(compute_rows("group", attributes, coloured_model)), expected, rtol=1e-4)


def test_aliased_term_has_no_degrees_of_freedom():
    attributes = {**ATTRIBUTES, "genus": np.where(SPECIES == "a", "x", "y"), "months": 12 * ATTRIBUTES["age"] + 3}
    table = compute_procrustes_anova(MODEL, attributes, "species + genus + age + months + site")
    assert [row.df for row in table.rows] == [2, 0, 1, 0, 1, 25, 29]
    assert [note.split(":")[0] for note in table.notes] == ["genus", "months"]
    assert table.rows[4].f == pytest.approx(compute_rows("species + age + site")["site"].f)
    assert [row.df for row in compute_rows("genus / species", attributes).values()] == [1, 1, 27, 29]


def test_examples_with_missing_values_or_excluded_are_omitted_and_named():
    attributes = {"age": [None, *ATTRIBUTES["age"][1:]], "site": [SITE[0], np.nan, *SITE[2:]], "unused": [None] * 30}
    model = replace(MODEL, examples=(*MODEL.examples[:-1], replace(MODEL.examples[-1], included=False)))
    table = compute_procrustes_anova(model, attributes, "age + site")
    assert [row.df for row in table.rows] == [1, 1, 24, 26]
    assert table.rows[-1].ss == pytest.approx(compute_residual_ss(SUPERIMPOSITION.tangent[2:-1]), rel=1e-4)
    assert table.notes == (
        "not tested: 1 of 30 examples are excluded from the model: 30",
        "not tested: 2 of 30 examples have missing values: 1, 2",
    )


def test_size_in_pixels_is_missing_if_other_specimens_have_a_scale():
    specimens = (LANDMARKS.specimens[0], *(replace(specimen, scale=0.1) for specimen in LANDMARKS.specimens[1:]))
    model = point_model(superimpose(Landmarks(specimens)))
    assert compute_procrustes_anova(model).notes == ("not tested: 1 of 30 examples have missing values: 1",)


def test_size_of_a_scan_in_other_units_is_converted():
    model = replace(create_blob_model(8, 100), settings={"build": {}})
    pose = model.examples[-1].pose.compose(Similarity(scale=1000))
    mixed_model = replace(model, examples=(*model.examples[:-1], replace(model.examples[-1], pose=pose)))
    table = compute_procrustes_anova(mixed_model)
    assert table.rows[0].f == pytest.approx(compute_procrustes_anova(model).rows[0].f)
    assert table.notes == ("size: is multiplied by 0.001 for examples in other units: blob7",)


def test_class_with_one_example_is_named():
    table = compute_procrustes_anova(MODEL, {"site": ["nroth", *SITE[1:]]})
    assert table.notes == ("site: has classes with only one example: 'nroth'",)


def test_numeric_codes_are_classes_only_in_factor():
    attributes = {"code": np.unique(SPECIES, return_inverse=True)[1]}
    assert compute_rows("factor(code)", attributes)["factor(code)"].f == pytest.approx(
        compute_rows("species")["species"].f
    )
    table = compute_procrustes_anova(MODEL, attributes, "code")
    assert table.rows[0].df == 1
    assert "factor(code)" in table.notes[0]


def test_pairwise_rows_are_the_same_model_on_two_classes():
    rows = list(build_anova_design(MODEL, ATTRIBUTES, "age + species").iterate_pairwise_rows())
    assert [row.term for row in rows] == [f"species: {pair[0]} against {pair[1]}" for pair in ("ab", "ac", "bc")]
    attributes = {**ATTRIBUTES, "species": np.where(SPECIES == "a", "", SPECIES)}
    assert astuple(rows[2])[1:] == astuple(compute_rows("age + species", attributes)["species"])[1:]


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        ("speceis", "'speceis' is not an attribute; expected one of species, site, age, "),
        ("log(site)", "requires positive numbers, got classes"),
        ("log(pair)", "requires positive numbers, got 0"),
        ("site + constant", "constant: is the same for all examples"),
        ("factor(pair) * age", "no residual degrees of freedom with 30 examples"),
    ],
)
def test_untestable_formula_is_rejected(formula, expected_message):
    with pytest.raises(InputError, match=expected_message):
        compute_rows(formula, {**ATTRIBUTES, "pair": np.arange(30) // 2, "constant": np.ones(30)})


def test_size_of_normalised_specimens_is_not_tested():
    table = compute_procrustes_anova(point_model(superimpose(Landmarks.of(SUPERIMPOSITION.aligned_shapes))))
    assert astuple(table) == ((), ("not tested: log(size): is the same for all examples",))
