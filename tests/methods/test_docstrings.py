"""Each method, and each way to add one, explains itself."""

import inspect

import pytest

import qbench
from qbench.methods.registry import METHODS


def defining_parts(method):
    """Those that bear its name, or else its learners."""
    parts = (*method.learners, method.aggregation)
    return [part for part in parts if part.name == method.name] or method.learners


def test_every_built_in_method_has_a_docstring_that_names_the_settings_it_adds():
    built_in = [method for method in METHODS.values() if method.family != "plugin"]
    for part in (part for method in built_in for part in defining_parts(method)):
        assert part.__doc__, part.name
        added = part.model_fields.keys() & inspect.get_annotations(part).keys()
        arguments = part.__doc__.partition("Args:")[2]
        assert not [name for name in added if name not in arguments], part.name


@pytest.mark.parametrize(
    "name", ["register", "register_aggregator", "register_encoder", "register_pooling"]
)
def test_registering_functions_describe_every_parameter(name):
    function = getattr(qbench, name)
    arguments = function.__doc__.partition("Args:")[2]
    assert not [p for p in inspect.signature(function).parameters if f" {p}: " not in arguments]
