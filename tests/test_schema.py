from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
import pytest

from owtjax.errors import InputError
from owtjax.schema import Table, continuous_field, static_field


class Spring(Table):
    kind: Literal["linear", "cubic"] = static_field("linear", "", "Its law.")
    stiffness: float = continuous_field(2.0, "N/m", "Its stiffness.", gt=0, sizing=True)
    preload: float | None = continuous_field(None, "N", "Its force at rest.")


class TravelLimits(Table):
    lower: float = static_field(..., "m", "The least extension.")
    upper: float = static_field(1.0, "m", "The greatest extension.")

    @pydantic.model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.upper < self.lower:
            raise InputError("upper must not be less than lower.", parameter="upper")
        if self.upper == self.lower:
            raise ValueError("the range is empty.")
        return self


class Rig(Table):
    steps: int = static_field(10, "", "The step count.")
    limits: TravelLimits | None = None
    spring: Spring = Spring()
    spare: Spring | None = None
    others: tuple[Spring, ...] = ()


def test_only_numbers_under_continuous_keys_are_leaves():
    rig = Rig.parse({"spring": {"preload": 5}, "others": [{"stiffness": 7}]})
    assert jax.tree.leaves(rig) == [2.0, 5.0, 7.0]
    assert jax.tree.map(lambda leaf: 2 * leaf, rig).get("others.0.stiffness") == 14


def test_set_updates_nested_absent_and_listed_tables_in_a_copy():
    rig = Rig.parse({"others": [{}, {}]})
    changed = rig.set({"spring.stiffness": np.float32(3), "spare.kind": "Cubic", "others.1.stiffness": jnp.array(4.0)})
    assert (changed.spring.stiffness, changed.spare.kind) == (3, "cubic")
    assert [spring.stiffness for spring in changed.others] == [2, 4]
    assert rig == Rig.parse({"others": [{}, {}]})


def test_set_accepts_a_tracer_and_keeps_the_nominal_value():
    rig = Rig().set({"spring.stiffness": 5.0})

    def compute_energy(stiffness):
        spring = rig.set({"spring.stiffness": stiffness}).set({"spring.preload": 1.0}).spring
        assert spring.get_nominal_value("stiffness") == 5.0
        return spring.stiffness**2

    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(compute_energy)))(jnp.array([1.0, 3.0])), [2, 6])


def test_drop_nominal_values_makes_the_tree_structure_independent_of_values():
    soft = Rig.parse({"spring": {"stiffness": 1}, "others": [{"stiffness": 1}]})
    stiff = Rig.parse({"spring": {"stiffness": 9}, "others": [{"stiffness": 9}]})
    assert jax.tree.structure(soft.drop_nominal_values()) == jax.tree.structure(stiff.drop_nominal_values())


def test_static_key_rejects_a_tracer():
    with pytest.raises(InputError, match=r'"steps".*cannot be traced') as error:
        jax.jit(lambda steps: Rig().set({"steps": steps}).steps)(3)
    assert error.value.parameter == "steps"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spring.stifness": 1}, 'unknown key "spring.stifness". Did you mean "spring.stiffness"?'),
        ({"spring.colour": 1}, "The choices are: spring.kind, spring.stiffness, spring.preload."),
        ({"spring.stiffness": -1}, '"spring.stiffness" cannot be -1: it should be greater than 0.'),
        ({"spring.stiffness": float("nan")}, "finite"),
        ({"spring.stiffness": True}, "cannot be True: it does not accept a boolean."),
        ({"spare.kind": "soft"}, "\"spare.kind\" cannot be 'soft': it should be 'linear' or 'cubic'."),
        ({"steps.more": 1}, 'unknown key "steps.more"'),
        ({"others.2.stiffness": 1}, "entries 0 to 0"),
        ({"others.0.stiffness": 0}, '"others.0.stiffness" cannot be 0'),
        ({"sprng.stiffness": 1}, 'Did you mean "spring.stiffness"?'),
        ({"colour": 1}, "The choices are: steps, limits, spring, spare, others."),
    ],
)
def test_invalid_change_raises_an_error_with_its_dotted_key(change, message):
    with pytest.raises(InputError) as error:
        Rig.parse({"others": [{}]}).set(change)
    assert message in str(error.value)
    assert [error.value.parameter] == list(change)


@pytest.mark.parametrize(
    ("values", "parameter", "message"),
    [
        ({"limits": {}}, "limits.lower", 'limits.lower" is missing.'),
        ({"limits": {"lower": 2}}, "limits.upper", "limits: upper must not be less than lower."),
        ({"limits": {"lower": 1}}, "limits", "limits: the range is empty."),
        ({"others": [{}, {"colour": 1}]}, "others.1.colour", "unknown key"),
        ({"others": [{"stiffness": -1}]}, "others.0.stiffness", "cannot be -1"),
    ],
)
@pytest.mark.parametrize("prefix", ["", "rig."])
def test_parse_error_has_the_prefixed_dotted_key(values, parameter, message, prefix):
    with pytest.raises(InputError) as error:
        Rig.parse(values, prefix)
    assert message in str(error.value)
    assert error.value.parameter == prefix + parameter


@pytest.mark.parametrize("key", ["spring.colour", "spare.kind", "others.0.kind"])
def test_get_of_an_unknown_or_absent_key_raises_an_error_with_that_key(key):
    with pytest.raises(InputError, match="unknown key") as error:
        Rig().get(key)
    assert error.value.parameter == key
