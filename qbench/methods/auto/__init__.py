"""The default method: a stack of classifiers, a choice of aggregators, and a rule for drift."""
