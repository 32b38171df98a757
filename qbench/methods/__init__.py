"""The quantification methods, one module a family."""
