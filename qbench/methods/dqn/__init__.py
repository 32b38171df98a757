"""The Deep Quantification Network (Qi and others 2020)."""
