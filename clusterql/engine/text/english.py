"""English stop words and lemmas."""

from collections.abc import Mapping
from functools import cache
from threading import Lock

_FUNCTION_WORDS = """
    a an the this that these those each every either neither both all any some no none other another such same own
    much many more most few fewer less least several enough lot lots
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers
    herself it its itself they them their theirs themselves one ones oneself
    anybody anyone anything anywhere everybody everyone everything everywhere nobody nothing nowhere somebody someone
    something somewhere somehow sometime sometimes somewhat anyhow anyway anymore
    who whom whose which what when where why how whoever whatever whichever whenever wherever however whereas whereby
    about above across after against along amid among amongst around as at before behind below beneath beside besides
    between beyond by despite down during except for from in inside into near of off on onto out outside over per since
    through throughout till to toward towards under unless unlike until up upon versus via vs with within without
    and or nor but if else then than so because although though while whilst whether yet thus hence therefore otherwise
    moreover furthermore nevertheless meanwhile instead
    am is are was were be been being have has had having do does did done doing can cannot could may might must shall
    should will would ought
    not yes here there now again ago already also always almost ever never often once only just even still too very
    quite rather really perhaps maybe indeed actually probably simply certainly usually especially well away back
    together soon far
    two three four five six seven eight nine ten first second last next
"""
# Words of every subject, greetings, and contractions typed without their apostrophe.
_FILLERS = """
    get go come make take give put let say tell know think see seem look want need try use find keep mean like
    thing way good able sure
    hi hello hey dear please thank thanks regards sincerely cheers ok okay oh yeah etc eg ie re fw fwd mr mrs ms
    im ive youre youve theyre thats theres whats dont doesnt didnt isnt arent wasnt werent cant couldnt wont wouldnt
    shouldnt hasnt havent hadnt
"""
STOP_WORDS = frozenset((_FUNCTION_WORDS + _FILLERS).split())

# The dictionary takes these for forms of words that mean something else.
_NOT_INFLECTED = frozenset(["media", "windows", "pandas", "graphics", "redis", "goods"])
_CLITICS = frozenset(["s", "d", "m", "ll", "re", "ve"])
_loading = Lock()


@cache
def _dictionary() -> Mapping[str, str]:
    from simplemma.strategies import DefaultDictionaryFactory

    return DefaultDictionaryFactory().get_dictionary("en")


def dictionary() -> Mapping[str, str]:
    with _loading:
        return _dictionary()


def lemma(word: str, lemmas: Mapping[str, str]) -> str:
    """Of a word in lower case."""
    if "'" in word:
        if word.endswith("n't"):
            return "not"
        while (cut := word.rpartition("'"))[0] and cut[2] in _CLITICS:
            word = cut[0]
    if word in _NOT_INFLECTED or len(word) < 3 or (len(word) == 3 and word[2] == "s"):  # aws, dns, ios
        return word
    found = lemmas.get(word)
    return found.lower() if found and found.isalpha() else word
