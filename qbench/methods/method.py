"""A method names its parts; with an encoder and settings, it gives them ready to fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qbench.base.documents import Documents, is_mixed, kind_of
from qbench.base.notices import InputError, listed
from qbench.methods.contracts import Aggregation, Learner
from qbench.methods.encoders import ENCODERS, Encoder
from qbench.methods.settings import PRESETS, Settings

GIVEN = "given"  # in an encoder's place: the documents are the output of a user's classifier


Declared = tuple[type[Encoder], type[Learner], type[Aggregation]]


class Parts(NamedTuple):
    encoder: Encoder
    learner: Learner
    aggregation: Aggregation
    origin: str  # a plugin's version

    @classmethod
    def of(cls, declared: Declared, values: Mapping[str, object], origin: str) -> "Parts":
        encoder, learner, aggregation = declared
        picked = encoder.picking(values), learner.picking(values), aggregation.picking(values)
        return cls(*picked, origin)

    @property
    def settings(self) -> Settings:
        return self.encoder.model_dump() | self.learner.model_dump() | self.aggregation.model_dump()

    def having(self, changes: Mapping[str, object]) -> "Parts":
        declared = type(self.encoder), type(self.learner), type(self.aggregation)
        return Parts.of(declared, {**self.settings, **changes}, self.origin)

    def version(self, documents: Documents) -> str:
        built_in = self.encoder.version + self.learner.version + self.aggregation.version - 2
        outside = (part.outside_version(documents) for part in (self.encoder, self.learner))
        return "+".join(filter(None, [str(built_in), self.origin, *outside]))

    def training(self, documents: Documents) -> str:
        """Methods that agree on this share one representation, and one checkpoint."""
        return " ".join(
            f"{p.name} {p.version} {p!r} {p.outside_version(documents)}"
            for p in (self.encoder, self.learner)
        )


@dataclass(frozen=True)
class Method:
    name: str
    family: str
    about: str
    learners: tuple[type[Learner], ...]  # the first that can read the encoder is used
    aggregation: type[Aggregation]
    features: type[Encoder] = Encoder  # where the learner reads none that the user can choose
    kinds: tuple[str, ...] = Encoder.kinds
    origin: str = ""
    on_given: type[Learner] | None = None
    source: str = ""  # the digest or version of the plugin that added it

    @classmethod
    def of(
        cls,
        learner: type[Learner],
        family: str,
        aggregation: type[Aggregation],
        features: type[Encoder] = Encoder,
    ) -> "Method":
        """Named after its one learner."""
        return cls(learner.name, family, learner.about, (learner,), aggregation, features)

    @property
    def from_bags(self) -> bool:
        return self.learners[0].from_bags

    @property
    def is_binary_only(self) -> bool:
        return self.learners[0].binary_only or self.aggregation.binary_only

    @property
    def encoders(self) -> tuple[str, ...]:
        """In order of preference. Bags teach a linear model more than they do a network."""
        reads = {learner.reads for learner in self.learners}
        fed = [name for name, encoder in ENCODERS.items() if reads & set(encoder.feeds)]
        fed.sort(key=lambda name: self.from_bags and "linear" not in ENCODERS[name].feeds)
        return tuple(fed)

    def encoder_for(
        self, documents: Documents, wanted: str | None, preset: str | None = None
    ) -> str | None:
        """The encoder to use on this kind of data, or a refusal that says why there is none."""
        if wanted == GIVEN and self.family != "guess":
            if self.on_given is None:
                raise InputError(f"{self.name} cannot correct another classifier. Try auto.")
            return GIVEN
        if (kind := kind_of(documents)) not in self.kinds:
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
        if self.is_binary_only and n_classes > 2:
            other = "llp-rf" if self.from_bags else "dmy"
            raise InputError(
                f"{self.name} is for two classes, but the data has {n_classes}. Try {other}."
            )

    def declared(self, encoder: str | None) -> Declared:
        if encoder == GIVEN and self.on_given:
            return Encoder, self.on_given, self.aggregation
        if encoder is None:
            return self.features, self.learners[0], self.aggregation
        learner = next(each for each in self.learners if each.reads in ENCODERS[encoder].feeds)
        return ENCODERS[encoder], learner, self.aggregation

    def parts(
        self, encoder: str | None, chosen: Mapping[str, object], preset: str | None = None
    ) -> Parts:
        """Defaults, then the preset, then those of the user's settings that apply."""
        _, learner, _ = declared = self.declared(encoder)
        values = {**learner.tuned_defaults(encoder), **PRESETS.get(preset or "", {}), **chosen}
        return Parts.of(declared, values, self.origin)
