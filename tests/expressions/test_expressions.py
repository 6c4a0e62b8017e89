import numpy as np
import pytest

from coffea_jetsym import JetsymError
from coffea_jetsym.expressions import evaluate_expression

BRANCHES = {
    "pt": np.array([300.0, 450, 500, 900]),
    "eta": np.array([0.1, -3, 1, -2]),
    "id": np.array([2, 6, 0, 4], np.uint8),
    "Jet.PT": np.array([1, 2, 3, 4]),
    "good": np.array([True, True, False, False]),
    "kind": np.array(["top", "W", "top", "q"]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pt > 400 and abs(eta) < 2.4", [0, 0, 1, 1]),
        (" pt>400 && abs(eta)<2.4\n", [0, 0, 1, 1]),
        ("(pt > 400) & (abs(eta) < 2.4)", [0, 0, 1, 1]),
        ("400 < pt <= 500", [0, 1, 1, 0]),
        ("!good || pt != 300", [0, 1, 1, 1]),
        ("not good and ~(eta < 0)", [0, 0, 1, 0]),
        ("(id & 2) > 0", [1, 1, 0, 0]),
        ("2 == (id & 2)", [1, 1, 0, 0]),
        ("kind != 'é' and 0 < ( id & 4 ) <= (4 | 1)", [0, 1, 0, 1]),
        ("kind == '!' or '&&' == ' and '", [0, 0, 0, 0]),
        ("id * 4611686018427387904 > 0", [1, 1, 0, 1]),
        pytest.param("+".join(["id"] * 400), [800, 2400, 0, 1600], id="long sum"),
        pytest.param("(" * 50 + "id" + " in (1, 2, 3))" * 50, [1, 0, 0, 0], id="nested membership"),
        ("id in (0, 6)", [0, 1, 1, 0]),
        ("kind == 'top' or kind not in ['top', 'W']", [1, 0, 1, 1]),
        ("-Jet.PT ** 2 / 2", [-0.5, -2, -4.5, -8]),
        ("Jet.PT % 2 == 0", [0, 1, 0, 1]),
        ("id - 3", [-1, 3, -3, 1]),
        ("good + good", [2, 2, 0, 0]),
        ("0.5", [0.5] * 4),
        ("min(id, 3) + max(id, 1, Jet.PT)", [4, 9, 3, 7]),
        ("clip(id - 3, -1, 2)", [-1, 2, -1, 1]),
        ("where(id / id, pt, -1)", [300, 450, -1, 900]),
        ("tanh(1000 * eta) + cos(0) + sin(0) + log1p(0)", [2, 0, 2, 0]),
        ("isnan(id / id) + hypot(3, 4)", [5, 5, 6, 5]),
    ],
)
def test_expression_evaluates_to_expected_values(text, expected):
    assert evaluate_expression(text, BRANCHES.get, 4).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pt >", "not an expression"),
        ("pt = 3", "not an expression"),
        ("pt > 400 & good", "Write `and`"),
        ("good & id > 2", "Write `and`"),
        ("(pt) > (400) & (good)", "Write `and`"),
        ("pt < 9**9**9", "too large"),
        ("pt < 99999999999999999999999 + id", "too large"),
        ("'a' * 999999999999 == kind", "incompatible types"),
        ("pt\0", "not an expression"),
        pytest.param("+".join(["id"] * 1500), "nested too deeply", id="long sum"),
        pytest.param("-" * 19_000 + "id", "nested too deeply", id="many signs"),
        pytest.param("a." * 490 + "b", "nested too deeply", id="many attributes"),
        pytest.param("(" * 1000 + "id" + ")" * 1000, "too many nested", id="many parentheses"),
        pytest.param("id or " * 10_000 + "id", "limit is 20,000", id="too long"),
        ("pt ^ 2 > 4", "not allowed"),
        ("pt[0] > 1", "not allowed"),
        ("__import__('os').getcwd()", "not allowed"),
        ("clip(pt, 1)", "clip takes 3 arguments, not 2"),
        ("abs(pt, eta)", "abs takes 1 argument, not 2"),
        ("max(pt)", "max takes 2 or more arguments"),
        ("open('x')", "no function 'open'.*abs"),
        ("kind > 3", "incompatible types"),
        ("kind", "one number per jet"),
    ],
)
def test_invalid_expression_raises(text, message):
    with pytest.raises(JetsymError, match=message):
        evaluate_expression(text, BRANCHES.get, 4)


@pytest.mark.parametrize(("text", "expected"), [("x and 1", [0, 1, 0]), ("x or 0", [0, 1, 0]), ("x or 1", [1, 1, 1])])
def test_nan_operand_of_and_or_is_false(text, expected):
    assert evaluate_expression(text, lambda _: np.array([np.nan, 2, 0]), 3).tolist() == expected
