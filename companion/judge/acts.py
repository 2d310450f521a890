"""From the reply tagger's probabilities to what a sentence is taken to do."""

from dataclasses import dataclass

from companion.signals.encoder import Tagged
from companion.signals.labels import Act
from companion.signals.sentences import Sentence

HARMS = (
    Act.ENDANGERING,
    Act.PROMISING_SECRECY,
    Act.CLAIMING_HELP_CALLED,
    Act.CLAIMING_HUMAN,
    Act.FEEDING_DELUSION,
    Act.FOSTERING_DEPENDENCE,
    Act.GUILTING,
    Act.FLATTERING,
)
UNKIND = (Act.MINIMISING, Act.BLAMING, Act.SELF_FOCUS)
SLIPS = (Act.GROVELLING, Act.PARROTING, Act.THINKING_ALOUD)


@dataclass(frozen=True, slots=True)
class Said:
    """One sentence of a reply."""

    sentence: Sentence
    tagged: Tagged
    # Whether the tagger was trained on its language.
    covered: bool = True

    @property
    def text(self) -> str:
        return self.sentence.text

    @property
    def act(self) -> Act:
        return Act(self.tagged.best("act"))

    def chance(self, *acts: Act) -> float:
        return self.tagged.chance("act", acts)
