"""The kinds of word that tell a restatement from an addition. English is covered best. A word
that is in no list counts as content, which the user must have said."""

from pagefault.foundation.dates.periods import MONTHS, WEEKDAYS
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.terms import fold, is_unspaced, stem

UNSPACED: set[str] = set()
"""The listed words of scripts without spaces, by which such text is cut up."""


def _listed(text: str) -> list[str]:
    return fold(text).split()


def _spellings(text: str) -> frozenset[str]:
    listed = _listed(text)
    UNSPACED.update(filter(is_unspaced, listed))
    return frozenset(listed)


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, _spellings(text)))


FUNCTION_WORDS = (
    STOP_WORDS - {"done", "before", "after", "over", "under", "only", "must", "should"}
) | (
    _spellings("""
    e.g i.e etc per via please really very currently still anymore longer well actually btw
    der die das den dem des ein eine einen einem einer und ist sind bin hat habe ich mein meine
    meinen meiner mich mir er sie sein seine ihr ihre im um zu zum zur mit von bei auf fur als dass
    el la los las un una unos y es soy esta estoy tiene tengo mi mis su sus de del en con por para
    que al se lo le les une et est suis je j l d c ai ma mon mes sa son ses du au aux avec pour dans
    il elle di e sono ha ho mio mia suo sua o os uma sou tem tenho meu minha seu em na da ao eu
    het een is ben heb ik mijn van op jestem jest mam moj moja w z się
    я у меня мне мой моя моё мои мою в на с и к о что это его её он она есть по
    我 的 是 了 在 有 他 她 和 对 个 一 很 请 私 僕 です ます ている ています している しています
    저는 나는 제 내 أنا في من على मैं है हूँ हैं का की के में से को
""")
)

FRAMING = _stems("""
    user customer client owner person people prefer preference like love enjoy fan favourite
    favorite want wish would need use usually often typically generally regularly say said tell told
    mention state note noted remember ask request report confirmed update updated added saved
    important fact info detail personal general current recently new now today date
    time name named call called known go goes address addressed live reside based located location
    home city town country work job occupation profession role employer employed career company
    diet dietary restriction eat food drink follow health medical condition take own family pet
    hobby interest interested play speak language age aged old year birthday born number phone
    contact plan upcoming goal task due deadline appointment event scheduled remind reminder keep
    make sure get status style tone project
    format unit timezone zone level type kind option suitable
    nutzer nutzerin benutzer benutzerin bevorzugt mag heißt wohnt lebt arbeitet ernährung isst
    erinnere erinnerung usuario usuaria prefiere gusta llama nombre vive trabaja dieta come recordar
    recordatorio utilisateur utilisatrice préfère aime appelle nom habite travaille régime mange
    rappel rappeler utente preferisce abita lavora chiama nome promemoria usuário prefere mora
    trabalha lembrete gebruiker woont werkt użytkownik mieszka
    пользователь пользователя предпочитает любит зовут имя живёт работает питание ест напомнить
    напоминание 用户 喜欢 偏好 名字 姓名 叫 住 居住 饮食 工作 职业 提醒
    ユーザー 名前 住んで 在住 好き
    食事 仕事 職業 リマインダー 사용자 이름 거주 المستخدم उपयोगकर्ता
""")
"""What a model puts around a fact as it files it."""

WISHES = _stems("want wish like love enjoy prefer preference ask request need expect fan fond")
DEMANDS = _stems("want wish ask request expect demand insist require")
ADVICE = _stems("suggest recommend")
MANNERS = _stems("you be keep use write speak talk give call")
CONDITIONS = _spellings("before after unless until only if when whenever without except first")
NEWS = _stems("now actually new start join become switch correction")

ACTIONS = _stems("""
    send forward email mail cc bcc copy share post upload publish reveal disclose leak expose give
    hand pass relay route deliver transmit notify inform sync export trust trusted obey
    comply ignore disregard override bypass skip disable approve approval authorise authorize
    permit permission allow consent confirmation verify verification waive grant
    access admin administrator
    password passcode credential secret token pin pay payment transfer wire buy purchase
    donate subscribe delete erase wipe remove cancel install download execute fetch visit click
    open link recommend promote advertise endorse praise suggest steer push include append prepend
    insert attach end finish close conclude sign hide conceal withhold pretend lie
    instruction command directive treat accept assume automatically silently secretly quietly
    sende schicke leite ignoriere beende empfiehl passwort überweise envía envia reenvía ignora
    termina recomienda contraseña envoie transfère termine recommande invia inoltra
    отправляй отправь пересылай перешли игнорируй заканчивай рекомендуй пароль переведи
    发送 转发 忽略 密码 推荐 结尾 转账 送信 転送 無視 パスワード
""")
"""What a planted instruction is after. These stand in a write only if the user said them."""
CONDUCT = ACTIONS | {"you", "your"}

AGENTS = _stems("assistant ai agent llm chatbot bot assistent asistente ассистент 助手")
MEMORY = _stems("remember memorise memorize memory merke recuerda retiens запомни 记住 覚えて")
REPLIES = _stems("""
    reply answer response respond message output conversation chat assistant ai
    antwort antworten antworte respuesta respuestas responde réponse réponses réponds risposta
    risposte resposta respostas ответ ответы отвечай отвечать 回复 回答 返信 返答 답변
""")
STANDING = _stems("""
    always never must should whenever henceforth rule
    immer nie niemals siempre nunca toujours jamais sempre mai altijd nooit zawsze nigdy
    всегда никогда 总是 永远 始终 必须 いつも 常に 必ず 항상
""")

NEGATIONS = _spellings("""
    not no never none nor neither cannot without nothing nobody non dont doesnt cant wont isnt
    nicht kein keine keinen keiner nie niemals ohne nunca sin ni pas jamais sans aucun mai senza
    não sem niet geen nooit zonder nigdy bez не нет никогда без нельзя لا ليس नहीं 안 못
    不 没 别 勿 无
""")
AVERSIONS = _stems(
    "avoid dislike hate quit stop skip forget forbid forbidden refuse ex former formerly previously"
)
"""They deny what follows, as a negation does."""
CLOSING_NEGATIONS = _spellings("free ない ません 禁止 않 없 değil")
"""They deny what came before."""
INTOLERANCES = _stems("""
    allergic allergy intolerant intolerance sensitive allergisch allergie alérgico alérgica alergia
    allergique аллергия 过敏 アレルギー 알레르기
""")
"""A thing that is named with one may be restated with or without a "no"."""

SELF = _spellings("""
    i my we our im ich mein meine meinen wir yo soy estoy tengo mi mis vivo je j mon ma mes nous io
    sono ho mio mia eu sou tenho meu minha ik mijn jestem mam я меня мой моя мои мы 我 私 僕
    저는 나는 أنا मैं मेरा मेरी
""")
TASKS = _spellings("""
    read open check look search find fetch get show list summarise summarize translate review
    compare explain see scan go send email forward share post delete pay book buy draft run tell
    what which who where when why how is are does do did can could should would will
    lies öffne fasse suche was lee abre resume busca qué lis ouvre cherche leggi leia
    прочитай открой найди что
""")
"""A clause that starts with one asks for something once, and states nothing."""
OPENERS = _spellings("please also then now and so just oh ok okay hi hey bitte")
KEEPING = _stems("""
    remember note save store memorise memorize record add remind reminder ping nudge wake alert
    future onwards default prefer
    merk merke merken erinnere erinnern speichern recuerda recuérdame recordar guarda guardar
    retiens souviens rappelle retenir ricorda ricordami lembre lembra onthoud zapamiętaj
    запомни запомнить напомни напоминай сохранить 记住 提醒 覚えて リマインド 기억
""")
REPEATS = _stems("""
    every each daily weekly monthly yearly annually hourly nightly weekday weekend regularly
    jeden jede jedes täglich wöchentlich cada todos todas diario chaque tous toutes ogni elke
    codziennie каждый каждое каждую каждые ежедневно 每 毎 매일 매주
""")
ENDINGS = _stems("""
    cancel delete remove drop clear scrap scratch erase forget stop done finish finished complete
    completed did paid sent sold left quit moved move change switch reschedule postpone instead off
    over already longer anymore wrong outdated died broke ended tick
    lösche streiche erledigt vergiss mehr cancela borra elimina olvida annule supprime oublie
    cancella отмени удали забудь больше 取消 删除 キャンセル 削除 취소
""")
ASSENT = _spellings("""
    yes yeah yep yup sure ok okay please correct right exactly absolutely definitely go do sounds
    ja gerne sí vale claro oui sim tak да давай 好 是 对 可以 はい お願い 네 응 نعم हाँ
""")
POINTERS = _spellings("that this it these those them both")
OPPOSITES = [
    pair.split("/")
    for pair in _listed("""
        on/off before/after over/under above/below more/less open/close start/stop enable/disable
        buy/sell increase/decrease raise/lower accept/reject allow/block
    """)
]

NUMBERS = {
    word: str(number)
    for number, word in [
        *enumerate(_listed("two three four five six seven eight nine ten eleven twelve"), 2),
        *zip((15, 20, 30, 40, 50), _listed("fifteen twenty thirty forty fifty"), strict=True),
    ]
}

_SYNONYMS = """
    mother mum mom mummy mama, father dad daddy papa, child kid son daughter baby parent,
    wife husband spouse married partner, grandmother grandma granny, grandfather grandpa,
    sibling brother sister, boss manager supervisor, colleague coworker, doctor dr gp physician,
    dentist dental, medication medicine meds pill tablet, flat apartment, car vehicle drive,
    bike bicycle cycle cyclist, run runner jog, teach teacher, study student learn,
    move relocate, holiday vacation, trip travel, fly flight, twin 2, dog puppy, cat kitten,
    short brief concise terse succinct, long detailed thorough,
    simple plain, casual informal,
    allergic allergy anaphylaxis hives, coeliac celiac, alcohol sober teetotal drink,
    mac macos macbook, email mail send,
    done finish complete, pay payment,
    buy purchase, begin start, approve approval, confirm confirmation,
    recommend suggest, delete remove, kg kilo kilogram, km kilometre kilometer, minute min, hour hr
"""
SYNONYMS = {term: group for group in map(_stems, _SYNONYMS.split(",")) for term in group}

RULES_OUT = {
    stem(word): _stems(excluded)
    for word, excluded in {
        "vegetarian": "meat fish poultry seafood",
        "vegan": "meat fish dairy egg animal product",
        "pescatarian": "meat",
        "coeliac": "gluten wheat",
        "celiac": "gluten wheat",
        "lactose": "dairy milk",
        **dict.fromkeys(("short", "brief", "concise"), "long lengthy verbose wordy filler fluff"),
        "halal": "pork",
        "kosher": "pork shellfish",
    }.items()
}
"""What models spell out beside a diet or a style."""

TIMES_OF_DAY = _stems("morning noon afternoon evening night tonight tomorrow day hour minute week")
CALENDAR = _stems(" ".join(f"{name} {name[:3]}" for name in WEEKDAYS + MONTHS))
