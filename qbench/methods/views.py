"""What a representation sees in the place of documents that it cannot take as they are."""

from qbench.base.documents import Documents, are_image_files, is_mixed, kind_of
from qbench.base.notices import warn
from qbench.features.pixels import Pixels
from qbench.features.tables import TableVectors, TextAlone
from qbench.features.vectors import Features
from qbench.methods.encoders import Pretrained
from qbench.methods.method import Parts
from qbench.methods.representations.embedding import MayEmbed


def view_of(parts: Parts, documents: Documents) -> Features | None:
    encoder, learner = parts.encoder, parts.learner
    if kind_of(documents) == "images":
        if isinstance(learner, MayEmbed) and learner.embeds(documents):
            encoder = learner.frozen
        if isinstance(encoder, Pretrained):
            return encoder.encoder_of_images().fitted_to(documents)
        return Pixels.fit(documents) if are_image_files(documents) else None
    if not is_mixed(documents) or (learner.takes_mixed_rows and encoder.takes_mixed_rows):
        return None
    if kind_of(documents) != "text":
        return TableVectors.fit(documents)
    warn("This method reads the text alone. auto, tfidf and pretrained use the other columns too.")
    return TextAlone()
