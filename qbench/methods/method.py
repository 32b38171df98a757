"""A method names its parts; with an encoder and settings, it gives them ready to fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qbench.base.documents import Documents, is_mixed, kind_of
from qbench.base.notices import InputError, listed
from qbench.methods.contracts import Aggregation, Learner
from qbench.methods.encoders import ENCODERS, Encoder, Stacked
from qbench.methods.settings import PRESETS, Settings

GIVEN = "given"  # in an encoder's place: the documents are the output of a user's classifier

Declared = tuple[type[Encoder], type[Learner], type[Aggregation]]


class Parts(NamedTuple):
    """A method's three parts, each with its settings checked and converted to their types."""

    encoder: Encoder
    learner: Learner
    aggregation: Aggregation
    origin: str  # a plugin's version

    @classmethod
    def of(cls, declared: Declared, values: Mapping[str, object], origin: str) -> "Parts":
        """Give each part those of the values that it has a setting for."""
        encoder, learner, aggregation = declared
        return cls(
            encoder.picking(values), learner.picking(values), aggregation.picking(values), origin
        )

    @property
    def settings(self) -> Settings:
        return self.encoder.model_dump() | self.learner.model_dump() | self.aggregation.model_dump()

    def having(self, changes: Mapping[str, object]) -> "Parts":
        """Return the same parts, with some settings changed."""
        declared = (type(self.encoder), type(self.learner), type(self.aggregation))
        return Parts.of(declared, {**self.settings, **changes}, self.origin)

    def version(self, documents: Documents) -> str:
        """Return the version in a cell's id, which covers plugins and pretrained models too."""
        # Each part starts at 1, and so does the whole. It rises whenever any part's does.
        built_in = self.encoder.version + self.learner.version + self.aggregation.version - 2
        outside = (part.outside_version(documents) for part in (self.encoder, self.learner))
        return "+".join(filter(None, [str(built_in), self.origin, *outside]))

    def training(self, documents: Documents) -> str:
        """Return a key for the training. Methods with one key share a job and a checkpoint."""
        return " ".join(
            f"{part.name} {part.version} {part!r} {part.outside_version(documents)}"
            for part in (self.encoder, self.learner)
        )


@dataclass(frozen=True)
class Method:
    """What a method's name stands for, before an encoder and settings are chosen.

    Attributes:
        name: what a user types.
        family: such as "guess", "classifier", "dqn", "llp" or "plugin".
        about: its line in `qbench list methods`.
        learners: the first that can read the chosen encoder is used.
        aggregation: turns the learner's rows into shares.
        features: the encoder, if the learners read none that the user can choose.
        kinds: the kinds of documents that it takes.
        origin: a plugin's version, which enters its cells' ids.
        on_given: the learner for the output of a user's classifier, if it can take that.
        on_stack: the aggregation under `--encoder stack`, if it is another.
        source: the digest or version of the plugin that added it.
    """

    name: str
    family: str
    about: str
    learners: tuple[type[Learner], ...]
    aggregation: type[Aggregation]
    features: type[Encoder] = Encoder
    kinds: tuple[str, ...] = Encoder.kinds
    origin: str = ""
    on_given: type[Learner] | None = None
    on_stack: type[Aggregation] | None = None
    source: str = ""

    @classmethod
    def of(
        cls,
        learner: type[Learner],
        family: str,
        aggregation: type[Aggregation],
        features: type[Encoder] = Encoder,
    ) -> "Method":
        """Return a method that takes its name and description from its one learner."""
        return cls(learner.name, family, learner.about, (learner,), aggregation, features)

    @property
    def from_bags(self) -> bool:
        return self.learners[0].from_bags

    @property
    def is_binary_only(self) -> bool:
        return self.learners[0].binary_only or self.aggregation.binary_only

    @property
    def encoders(self) -> tuple[str, ...]:
        """The names of the encoders that its learners can read, in order of preference."""
        reads = {learner.reads for learner in self.learners}
        fed = [name for name, encoder in ENCODERS.items() if reads & set(encoder.feeds)]
        if fed == [self.features.name]:  # auto has the stack alone, which leaves nothing to choose
            return ()
        if self.from_bags:  # bags teach a linear model more than they do a network
            fed.sort(key=lambda name: "linear" not in ENCODERS[name].feeds)
        return tuple(fed)

    def encoder_for(
        self, documents: Documents, wanted: str | None, preset: str | None = None
    ) -> str | None:
        """Return the encoder's name: the wanted one, or else the default for these documents.

        It is None for a method that makes its own features. A method or an encoder that does not
        fit the documents is refused.
        """
        if wanted == GIVEN and self.family != "guess":
            if self.on_given is None:
                raise InputError(f"{self.name} cannot correct another classifier. Try auto.")
            return GIVEN
        kind = kind_of(documents)
        if kind not in self.kinds:
            raise InputError(
                f"{self.name} needs {' or '.join(self.kinds)}, but the data is {kind}."
            )
        if not self.encoders:
            return None
        fitting = [name for name in self.encoders if kind in ENCODERS[name].kinds]
        if wanted is None and is_mixed(documents) and "tfidf" in fitting:
            return "tfidf"  # which reads the other columns too
        if wanted is None:
            return "bag" if preset == "quick" and fitting[0] == "lstm" else fitting[0]
        if wanted not in fitting:
            raise InputError(
                f"Encoder {wanted} does not fit {self.name} on {kind}. These do: {listed(fitting)}."
            )
        return wanted

    def check_classes(self, n_classes: int) -> None:
        """Refuse more than two classes, if the method is binary."""
        if self.is_binary_only and n_classes > 2:
            other = "llp-rf" if self.from_bags else "dmy"
            raise InputError(
                f"{self.name} is for two classes, but the data has {n_classes}. Try {other}."
            )

    def declared(self, encoder: str | None) -> Declared:
        """Return the classes of its three parts, under the encoder that `encoder_for` gave."""
        if encoder == GIVEN and self.on_given:
            return Encoder, self.on_given, self.aggregation
        if encoder is None:
            return self.features, self.learners[0], self.aggregation
        learner = next(each for each in self.learners if each.reads in ENCODERS[encoder].feeds)
        if encoder == Stacked.name and self.on_stack:
            return Stacked, learner, self.on_stack
        return ENCODERS[encoder], learner, self.aggregation

    def parts(
        self, encoder: str | None, chosen: Mapping[str, object], preset: str | None = None
    ) -> Parts:
        """Return the parts, ready to fit.

        A setting is the user's if `chosen` has it, else the preset's, else the learner's tuned
        default, else the part's own default. Names that no part has are ignored here.
        """
        declared = self.declared(encoder)
        _, learner, _ = declared
        values = {**learner.tuned_defaults(encoder), **PRESETS.get(preset or "", {}), **chosen}
        return Parts.of(declared, values, self.origin)
