"""Fitted quantifiers as users hold them: model files, intervals and groups."""
