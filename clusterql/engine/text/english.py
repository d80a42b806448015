"""English stop words and lemmas.

Lemmas come from simplemma's dictionary, but only where a regular ending explains them. Its other entries do harm to
technical text: they make "be" of "ai" and "lin" of "lan".
"""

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
    two three four five six seven eight nine ten first second last next 1st 2nd 3rd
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

# Each lemma with its forms: the irregular ones, and those that are too short or too new for the dictionary.
_LISTED = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    choose:chose,chosen come:came deal:dealt die:dying draw:drew,drawn drive:drove,driven eat:ate,eaten fall:fell,fallen
    feel:felt fight:fought find:found fly:flew,flown forget:forgot,forgotten freeze:froze,frozen get:got,gotten
    give:gave,given go:goes,going,went,gone grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept
    know:knew,known lie:lying lose:lost make:made mean:means,meant meet:met pay:paid prove:proven rebuild:rebuilt
    ride:rode,ridden rise:risen run:ran say:said see:saw,seen seek:sought sell:sold send:sent show:shown sit:sat
    sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen strike:struck take:took,taken teach:taught
    tell:told think:thought throw:threw,thrown understand:understood wear:wore,worn win:won
    withdraw:withdrew,withdrawn write:wrote,written good:better,best bad:worse,worst
    analysis:analyses child:children criterion:criteria foot:feet index:indices knife:knives man:men matrix:matrices
    mouse:mice tooth:teeth wife:wives wolf:wolves woman:women moral:morals lens:lenses sale:sales
    ad:ads api:apis cd:cds faq:faqs gpu:gpus id:ids ip:ips ipad:ipads iphone:iphones pc:pcs sdk:sdks sku:skus ssd:ssds
    tv:tvs vm:vms vpn:vpns webhook:webhooks
"""
# The dictionary takes these for forms of words that mean something else.
_NOT_INFLECTED = """
    aids bearing bios cors goods graphics inning mars messier odds oops pandas philips rails united windows
"""
_LEMMAS = {word: word for word in _NOT_INFLECTED.split()} | {
    form: entry.partition(":")[0] for entry in _LISTED.split() for form in entry.partition(":")[2].split(",")
}
_ENDINGS = ("s", "ed", "ing", "er", "est", "men")
_CLITICS = frozenset(["s", "d", "m", "ll", "re", "ve"])
_loading = Lock()


@cache
def _dictionary() -> Mapping[str, str]:
    with _loading:  # so that threads which come together wait for one reading, which simplemma keeps
        from simplemma.strategies import DEFAULT_DICTIONARY_FACTORY

        return DEFAULT_DICTIONARY_FACTORY.get_dictionary("en")


def lemma(word: str) -> str:
    """Of a word in lower case."""
    if "'" in word:
        if word.endswith("n't"):
            return "not"
        while (cut := word.rpartition("'"))[0] and cut[2] in _CLITICS:
            word = cut[0]
    if word in _LEMMAS:
        return _LEMMAS[word]
    if not word.endswith(_ENDINGS) or len(word) < 4:  # aws, dns
        return word
    found = (_dictionary().get(word) or _dictionary().get(word.capitalize()) or word).lower()
    if not 3 <= len(found) <= len(word) or not word.startswith(found[: -2 if word.endswith("men") else -1]):
        return word
    return lemma(found) if word == f"{found}s" and found.endswith("ing") else found  # "meetings" goes with "meeting"
