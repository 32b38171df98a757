"""A cell's version: its method's, and that of whatever outside qbench its numbers rest on."""

from typing import Any

from qbench.documents import Documents, kind_of
from qbench.features import pretrained
from qbench.methods.registry import Method


def version_of(
    method: Method, encoder: str | None, settings: dict[str, Any], documents: Documents
) -> str:
    embeds = encoder == "pretrained" or (
        "pretrained" in settings
        and kind_of(documents) == "text"
        and pretrained.is_used(documents, settings)
    )
    own = method.version_with(encoder)
    return (
        f"{own}+{pretrained.SentenceEncoder.named(settings['model']).identity}" if embeds else own
    )
