"""Word lists, nearly all English. Other languages are searched without them."""

import re


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = _set("""
    a about above after again against all also am an and any anything are as at be because been
    before being below between both but by ca can could did do does doing done down during each
    either else ever few for from further had has have having he her here hers herself him
    himself his how i if in into is it its itself just many may me might more most much must my
    myself no nor not now of off on once only or other our ours ourselves out over own same shall
    she should so some something such than that the their theirs them themselves then there these
    they this those through to too under until up upon us very was we were what when where whether
    which while who whom whose why will with wo would yet you your yours yourself yourselves
    whats whos wheres whens hows thats im ive u ur
""")

# Verbs and nouns that no stemmer brings back to their base: the base, then its other forms.
_IRREGULAR = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
    fight fought, find found, fly flew flown, foot feet, forget forgot forgotten, get got gotten,
    give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held,
    keep kept, know knew known, lead led, learn learnt, lend lent, lose lost, make made, man men,
    mean meant, meet met, mouse mice, pay paid, ride rode ridden, run ran, say said, see saw seen,
    sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke spoken,
    spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught,
    tell told, think thought, throw threw thrown, tooth teeth, understand understood,
    wake woke woken, wear wore worn, win won, woman women, write wrote written
"""
BASE_FORMS = {
    form: base for base, *others in map(str.split, _IRREGULAR.split(",")) for form in others
}

FIRST_PERSON = _set("i my me mine myself")
ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b")
ASKS_TIME = re.compile(r"\b(?:when|time|dates?|days?|deadline|due|schedul|appointment|meeting)")
TIME_WORDS = _set("""
    yesterday today tonight tomorrow ago last next recently since week weekend month year morning
    night monday tuesday wednesday thursday friday saturday sunday january february march april
    june july august september october november december
""")
QUESTION_WORDS = _set("what when where which who whom whose why how")
NUMBER_WORDS = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|thirty|fifty"
AUXILIARIES = _set("am is are was were do does did have has had can could will would should shall")
# Verbs that ask for something with no question mark.
IMPERATIVES = _set("""
    tell remind list summarize summarise recap describe explain show give find name recommend
    suggest help write draft plan compare check count
""")
ABOUT_ASSISTANT = re.compile(
    r"\b(?:did|have|had) you\b|\byou(?:'ve|'d)? (?:\w+ed|said|told|gave|wrote|made|showed|sent)\b"
    r"|\byour (?:\w+ )?(?:advice|suggestion|recommendation|answer|plan|idea|tip|list|code|recipe)"
)
ABOUT_THE_PAST = re.compile(r"\b(?:did|was|were|had|has|have (?:i|we)|ago)\b")
ABOUT_ONESELF = re.compile(
    r"\b(?:wh(?:at|o|ere|en|ich)|how (?:many|much|old))(?:'?s| (?:\w+ )?(?:is|are|do|does|am))"
    r" (?:the \w+ of )?(?:my|our|i|we)\b"
)
ABOUT_MEMORY = re.compile(
    r"\b(?:remember|recall|remind me|forg[eo]t|know about|last time|we (?:discussed|talked|spoke)"
    r"|you (?:said|told|gave|wrote|suggested|recommended|mentioned)"
    r"|did you (?:say|tell|give|write|suggest|recommend|mention|advise|propose))"
)
POLITE_REQUEST = re.compile(r"\b(?:can|could|would|will) you\b|\byou (?:suggest|recommend)")
FILLERS = _set("a an the that so just really very also again well please thanks ok okay hi hey btw")
SAYS_CHANGE = re.compile(
    r"\b(?=\w)(?:now|actually|instead|anymore|no longer|these days|make (?:it|that)|correction"
    r"|updated|new(?= (?:\w+ ){1,2}(?:is|of|\d))"
    r"|(?:chang|mov|rais|increas|decreas|reduc|postpon|reschedul|revis|replac|upgrad)(?:ed|ing)"
    r"|(?:switch|lower|bump|dropp|extend|push|shift|adjust|cancell?|stopp|doubl|halv)ed"
    r"|cut|quit|left|sold|upped|switching|went (?:up|down)|(?:up|down) to(?= \W?\d)|got a new"
    r"|no wait|i meant?|scratch that"
    # And the commonest of a few other languages.
    r"|jetzt|nicht mehr|neue[nrs]?|geandert|erhoht|verschoben|umgezogen|ahora|maintenant|agora"
    r"|теперь|больше не|нов(?:ыи|ая|ое)|(?:переехал|изменил|поменял|перенес|повысил|поднял)\w*)\b"
)
GREETING = r"\b(?:hi|hey|hello|thanks|thank you|good morning|good night|bye|sorry),? "
INTRODUCTION = r"\b(?:i'?m|i am|my name is|my name's|call me) "
# With the greetings and thanks of a few other languages.
PLEASANTRY = re.compile(
    r"\b(?:how r u|how (?:is|was|'s) your (?:day|weekend)|tell me a joke|tschuss|vielen dank"
    r"|wie geht(?:'?s| es)(?: dir| ihnen)?|guten? (?:morgen|tag|abend|nacht)|danke (?:dir|schon)"
    r"|как дела|добр\w\w (?:утро|день|вечер)|большое спасибо|спасибо большое|спокоинои ночи"
    r"|buen[oa]s (?:dias|tardes|noches)|muchas gracias|que tal|como estas|ca va|merci beaucoup)\b"
)
SMALL_TALK = _set("""
    hi hello hey hiya yo morning afternoon evening night bye goodbye see later soon today tomorrow
    thanks thank thx ty cheers please welcome sorry appreciate lot help helps helpful ok okay k yes
    yeah yep nope sure right alright fine good great nice cool awesome perfect excellent wow oh ah
    hmm lol haha funny sounds got noted understood go going continue never mind well really congrats
    hola gracias hallo danke bonjour salut merci ciao grazie ola obrigado obrigada привет спасибо
    你好 谢谢 こんにちは ありがとう 안녕하세요 감사합니다
""")
