"""The quick test of arguments never says yes where validation or coercion would have had a say."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from driftlab.runtime.replies.arguments import coerced, fits_exactly, object_schema

ITEM = object_schema({"size": {"type": "number"}, "color": {"type": "string", "enum": ["red", "Red "]}})
SCHEMA = object_schema(
    {
        "items": {"type": "array", "items": ITEM, "minItems": 1, "maxItems": 2},
        "count": {"type": "integer", "description": "how many"},
        "__class__": {"type": "boolean"},
        "note": {},
    },
    optional=["count", "__class__", "note"],
)
ODD = st.sampled_from([None, True, 1, 1.0, 1.5, 10**400, "1", "", "null", "RED", "red", [], {}, [None]])


def mostly(usual):
    return st.integers(0, 5).flatmap(lambda roll: ODD if roll == 5 else usual)


ITEMS = st.fixed_dictionaries({"size": mostly(st.integers()), "color": mostly(st.just("red"))})
ARGUMENTS = st.fixed_dictionaries(
    {"items": mostly(st.lists(mostly(ITEMS), max_size=3))},
    optional={"count": ODD, "__class__": ODD, "note": ODD},
)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(ARGUMENTS)
def test_what_fits_exactly_is_valid_and_needs_no_coercion(arguments):
    if fits_exactly(arguments, SCHEMA):
        Draft202012Validator(SCHEMA).validate(arguments)
        assert repr(coerced(arguments, SCHEMA)) == repr(arguments)


def test_a_plain_call_fits_and_one_with_a_key_too_many_or_too_few_does_not():
    call = {"items": [{"size": 2, "color": "red"}], "count": 3, "__class__": True, "note": "x"}
    assert fits_exactly(call, SCHEMA)
    assert not fits_exactly(call | {"more": 1}, SCHEMA)
    assert not fits_exactly({"count": 3}, SCHEMA)


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (5, {"type": "integer", "minimum": 9}),
        ("a", {"type": "string", "enum": ["a"], "minLength": 2}),
        ([1, 1], {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}),
        ([1], {"type": "array", "items": False}),
        ({}, {"type": "object", "properties": {}, "required": ["a"]}),
        ({}, {"type": "object", "properties": {}, "minProperties": 1}),
    ],
)
def test_a_rule_that_it_does_not_know_is_left_to_the_validator(value, schema):
    assert not fits_exactly(value, schema)
