"""A plugin that gives each baseline `auto`'s classifier: `pcc-stack` is `pcc` on that stack."""

from benchmarks.baseline_choice import ON_ANY_CLASSIFIER, on_stack
from qbench.methods.registry import METHODS

METHODS.update({method.name: method for method in map(on_stack, ON_ANY_CLASSIFIER)})
