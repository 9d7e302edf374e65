"""How each language spells the words of a date. Data only: `words.py` reads it.

An entry is `meaning: spelling, spelling`, and a meaning is in the plain English that `phrases.py`
reads. "months", "weekdays", "seasons" and "numbers" are lists in order, with `/` between the
spellings of one. `(a|b)` gives endings. A meaning that begins with `-` follows its date, and `_`
marks a phrase that only looks like a date. Three entries are no meanings:

- `doubtful` words are also ordinary words, here or in another language.
- `alone` names what is a date with no "in" or "on" before it.
- `common` words tell this language from the others.
"""

ENGLISH = """
months: january/jan, february/feb, march/mar, april/apr, may, june/jun, july/jul, august/aug,
  september/sep/sept, october/oct, november/nov, december/dec;
weekdays: monday, tuesday, wednesday, thursday, friday, saturday, sunday;
seasons: spring, summer, autumn/fall, winter;
numbers: one/a/an, two/a couple of/a couple, three, four, five, six, seven, eight, nine, ten,
  eleven, twelve;
few: a few, few, several; 1th: first; 2th: second; 3th: third; 4th: fourth;
minute: minute(|s), min(|s); hour: hour(|s); day: day(|s); weekend: weekend(|s); week: week(|s);
30 minute: half an hour;
2 week: a fortnight, fortnight; month: month(|s); quarter: quarter(|s); year: year(|s);
today: today; yesterday: yesterday; tomorrow: tomorrow; ereyesterday: day before yesterday;
overmorrow: day after tomorrow; now: now, right now; today evening: tonight, this evening;
today morning: this morning; today afternoon: this afternoon; yesterday evening: last night;
last: last, this past; past: past, the last; this: this; next: next, coming, this coming;
ago: ago; later: from now, from today; in: in, on, during, over, around; at: at; of: of;
from: from; to: to, through, thru; and: and; between: between; before: before, prior to;
after: after; since: since, starting, starting from, starting in, starting on, as from;
until: until, till, up to, up until; -since: onward(|s); just: just, shortly, right, soon;
early: early, early in, beginning of, start of; mid: mid, mid-, middle of;
late: late, late in, end of; the: the; every: every, each; other: other;
workday: weekday, workday, working day, business day; every workday: weekdays, workdays;
every monday: mondays; every tuesday: tuesdays; every wednesday: wednesdays;
every thursday: thursdays; every friday: fridays; every saturday: saturdays; every sunday: sundays;
every weekend: weekends; every day: daily; every week: weekly; every 2 week: fortnightly;
every month: monthly, once a month; every quarter: quarterly;
every year: yearly, annually, once a year;
am: am, a.m, a.m.; pm: pm, p.m, p.m.; oclock: o'clock; morning: morning; afternoon: afternoon;
evening: evening, night; 12:00 pm: noon, midday; 24:00: midnight;
christmas: christmas, christmas day, xmas; christmaseve: christmas eve; easter: easter;
newyear: new year, new year's, new year's day; newyearseve: new year's eve; halloween: halloween;
thanksgiving: thanksgiving; valentine: valentine's day;
_: spring boot, spring framework, spring security, fall of the, fall back, march madness,
  easter egg(|s), easter island, black friday, good friday, cyber monday, last minute, last-minute;
doubtful: may, march, august, fall, spring, jan, mar, sep, oct, dec;
common: i, you, we, my, what, when, did, do, is, was, it, that, with, for, have, how
"""

GERMAN = """
months: januar/jänner, februar, märz/maerz/mrz, april, mai, juni, juli, august, september,
  oktober, november, dezember;
weekdays: montag, dienstag, mittwoch, donnerstag, freitag, samstag/sonnabend, sonntag;
seasons: frühling/frühjahr, sommer, herbst, winter;
numbers: ein(|e|em|en|er), zwei, drei, vier, fünf, sechs, sieben, acht, neun, zehn, elf, zwölf;
few: ein paar, einigen, paar; 1th: erste(|n|r); minute: minute(|n); hour: stunde(|n);
day: tag(|e|en); weekend: wochenende; week: woche(|n); month: monat(|e|en|s); quarter: quartal;
year: jahr(|e|en|es); today: heute; yesterday: gestern; tomorrow: morgen;
ereyesterday: vorgestern; overmorrow: übermorgen; now: jetzt; today morning: heute morgen;
yesterday morning: gestern morgen; yesterday evening: letzte nacht;
last: letzte(|m|n|r|s), vergangene(|m|n|r|s), vorige(|m|n|r|s); this: diese(|m|n|r|s);
next: nächste(|m|n|r|s), kommende(|m|n|r|s); ago: vor; in: in, im, am, an, während, im jahr(|e);
at: um, zu; from: von, vom; and: und; between: zwischen; after: nach; since: seit, ab;
until: bis, bis zum; just: kurz; early: anfang; mid: mitte; late: ende;
the: der, die, das, dem, den, des; every: jede(|n|r|s), alle; other: zweite(|n|s); oclock: uhr;
morning: früh, morgens, vormittag(|s), am morgen; afternoon: nachmittag(|s);
evening: abend(|s); 12:00 pm: mittag(|s); 24:00: mitternacht; christmas: weihnachten;
christmaseve: heiligabend; easter: ostern; newyear: neujahr; newyearseve: silvester;
every day: täglich; every week: wöchentlich; every month: monatlich; every year: jährlich;
workday: werktag; _: guten morgen; every morning: jeden morgen;
common: ich, du, wir, habe, hat, was, wann, ist, bin, nicht, mit, wie, wo, es, mein, meine, sind,
  wer, gibt, auch, kann, bitte, sie, für, auf, noch, mal, steht
"""

FRENCH = """
months: janvier, février, mars, avril, mai, juin, juillet, août, septembre, octobre, novembre,
  décembre;
weekdays: lundi, mardi, mercredi, jeudi, vendredi, samedi, dimanche;
seasons: printemps, été, automne, hiver;
numbers: un/une, deux, trois, quatre, cinq, six, sept, huit, neuf, dix, onze, douze;
few: quelques; 1th: premier; minute: minute(|s); hour: heure(|s); day: jour(|s);
weekend: week-end, weekend; week: semaine(|s); month: mois; quarter: trimestre;
year: an(|s), année(|s); today: aujourd'hui; yesterday: hier; tomorrow: demain;
ereyesterday: avant-hier; overmorrow: après-demain; now: maintenant; today morning: ce matin;
today evening: ce soir; today afternoon: cet après-midi;
-last: dernier(|s), dernière(|s), passé(|e); this: ce, cet, cette; past: ces derniers;
-next: prochain(|e|s|es); ago: il y a; in: en, dans, pendant, durant, au mois de, au mois d';
at: à, au; of: de, du, d'; and: et; between: entre; before: avant; after: après;
since: depuis, dès, à partir de, à partir du, à partir d'; until: jusqu'à, jusqu'au, jusqu'en;
just: juste, peu; early: début; mid: mi-; late: fin; the: le, la, les, l', ces;
every: chaque, tous les, toutes les; oclock: h; morning: matin; afternoon: après-midi;
evening: soir; 12:00 pm: midi; 24:00: minuit; christmas: noël; easter: pâques;
newyear: nouvel an; _: mardi gras, a été; doubtful: hier, mars; alone: weekday;
common: je, j, ai, tu, nous, que, qu, quoi, est, fait, pas, avec, mon, ma, quand, qui, vous, suis
"""

SPANISH = """
months: enero, febrero, marzo, abril, mayo, junio, julio, agosto, septiembre/setiembre, octubre,
  noviembre, diciembre;
weekdays: lunes, martes, miércoles, jueves, viernes, sábado, domingo;
seasons: primavera, verano, otoño, invierno;
numbers: un/una/uno, dos, tres, cuatro, cinco, seis, siete, ocho, nueve, diez, once, doce;
few: unos, unas; 1th: primero; minute: minuto(|s); hour: hora(|s); day: día(|s);
weekend: fin de semana; week: semana(|s); month: mes(|es); quarter: trimestre; year: año(|s);
today: hoy; yesterday: ayer; tomorrow: mañana; ereyesterday: anteayer, antier, antes de ayer;
overmorrow: pasado mañana; now: ahora; today morning: esta mañana; today afternoon: esta tarde;
today evening: esta noche; yesterday evening: anoche; -last: pasad(o|a); past: últim(o|a|os|as);
this: este, esta; -next: próxim(o|a|os|as), que viene; ago: hace; in: en, durante, dentro de;
at: a, al; of: de, del; and: y; between: entre; before: antes de, antes del;
after: después de, después del; since: desde, a partir de, a partir del; until: hasta;
just: justo, poco; early: principios de; mid: mediados de; late: finales de;
the: el, la, los, las; every: cada, todos los, todas las; morning: la mañana, por la mañana;
afternoon: la tarde, por la tarde; evening: la noche, por la noche; 12:00 pm: mediodía;
24:00: medianoche; christmas: navidad(|es); christmaseve: nochebuena; easter: pascua;
newyear: año nuevo; newyearseve: nochevieja; _: santo domingo, hoy en día, cinco de mayo;
doubtful: mayo, julio, domingo, hoy, primavera; alone: weekday;
common: yo, qué, que, cuándo, hice, mi, con, es, por, para, me, lo, fue, cómo, dije
"""

PORTUGUESE = """
months: janeiro, fevereiro, março, abril, maio, junho, julho, agosto, setembro, outubro,
  novembro, dezembro;
weekdays: segunda-feira, terça-feira/terça, quarta-feira, quinta-feira, sexta-feira/sexta,
  sábado, domingo;
last monday: segunda passada; last wednesday: quarta passada; last thursday: quinta passada;
seasons: primavera, verão, outono, inverno;
numbers: um/uma, dois/duas, três, quatro, cinco, seis, sete, oito, nove, dez, onze, doze;
few: alguns, algumas; 1th: primeiro; minute: minuto(|s); hour: hora(|s); day: dia(|s);
weekend: fim de semana; week: semana(|s); month: mês, meses; quarter: trimestre; year: ano(|s);
today: hoje; yesterday: ontem; tomorrow: amanhã; ereyesterday: anteontem;
overmorrow: depois de amanhã; now: agora; today evening: esta noite; today morning: esta manhã;
-last: passad(o|a); past: últim(o|a|os|as); this: est(e|a), nest(e|a), dest(e|a), ess(e|a);
-next: próxim(o|a|os|as), que vem; ago: há, atrás, faz; in: em, no, na, nos, nas, durante, daqui a;
at: a, à, às, ao; of: de, do, da; and: e; between: entre; before: antes d(e|o|a);
after: depois d(e|o|a), após; since: desde, a partir d(e|o|a); until: até; just: pouco, logo;
early: início d(e|o), começo d(e|o); mid: meados de; late: fim d(e|o), final d(e|o);
the: o, os; every: cada, tod(o|a), todos os, todas as; morning: manhã; afternoon: tarde;
evening: noite; 12:00 pm: meio-dia; 24:00: meia-noite; christmas: natal; easter: páscoa;
newyear: ano novo; _: rio de janeiro, hoje em dia, marco, sexta vez;
doubtful: domingo, natal, primavera; alone: weekday;
common: eu, que, quando, fiz, meu, minha, com, não, foi, você, para, é
"""

ITALIAN = """
months: gennaio, febbraio, marzo, aprile, maggio, giugno, luglio, agosto, settembre, ottobre,
  novembre, dicembre;
weekdays: lunedì, martedì, mercoledì, giovedì, venerdì, sabato, domenica;
seasons: primavera, estate, autunno, inverno;
numbers: un/una/uno/un', due, tre, quattro, cinque, sei, sette, otto, nove, dieci, undici, dodici;
few: qualche, alcuni, alcune; 1th: primo; minute: minut(o|i); hour: or(a|e); day: giorn(o|i);
weekend: fine settimana, weekend; week: settiman(a|e); month: mes(e|i); quarter: trimestre;
year: ann(o|i); today: oggi; yesterday: ieri; tomorrow: domani;
ereyesterday: l'altro ieri, altroieri; overmorrow: dopodomani; now: adesso;
today morning: stamattina; today evening: stasera; -last: scors(o|a|i|e); past: ultim(o|a|i|e);
this: quest(o|a|'); -next: prossim(o|a|i|e); ago: fa; in: in, nel, nell(a|e|'), negli, durante;
at: a, ad, al, alle, all'; of: di, del, dell(a|'), d'; and: e, ed; between: tra, fra;
before: prima d(i|el|ella|ell'); after: dopo; since: da, dal, dall(a|o|'), a partire da;
until: fino a(|d|l|ll'); just: poco, subito; early: inizio; mid: metà; late: fine;
the: il, lo, la, l', i, gli, le; every: ogni; morning: mattina; afternoon: pomeriggio;
evening: sera; 12:00 pm: mezzogiorno; 24:00: mezzanotte; christmas: natale; easter: pasqua;
newyear: capodanno; doubtful: estate, primavera; alone: weekday;
common: io, ho, che, cosa, quando, fatto, mio, mia, con, non, è, sono, per, detto
"""

DUTCH = """
months: januari, februari, maart/mrt, april, mei, juni, juli, augustus, september, oktober,
  november, december;
weekdays: maandag, dinsdag, woensdag, donderdag, vrijdag, zaterdag, zondag;
seasons: lente/voorjaar, zomer, herfst/najaar, winter;
numbers: een/één, twee, drie, vier, vijf, zes, zeven, acht, negen, tien, elf, twaalf;
few: een paar, enkele; 1th: eerste; minute: minuut, minuten; hour: uur; day: dag(|en);
weekend: weekend; week: week, weken; month: maand(|en); quarter: kwartaal; year: jaar, jaren;
today: vandaag; yesterday: gisteren; tomorrow: morgen; ereyesterday: eergisteren;
overmorrow: overmorgen; now: nu; today morning: vanochtend, vanmorgen;
today afternoon: vanmiddag; today evening: vanavond; yesterday evening: gisteravond, gisterenavond;
tomorrow morning: morgenochtend; tomorrow evening: morgenavond; last: vorig(|e), afgelopen;
past: laatste; this: deze, dit; next: volgend(|e), komend(|e), aanstaande; ago: geleden;
in: in, op, over, tijdens; at: om, met; of: van; and: en; between: tussen; before: voor, vóór;
after: na; since: sinds, vanaf; until: tot, tot en met; just: vlak, net, kort; early: begin;
mid: half, midden; late: eind; the: de, het; every: elk(|e), ieder(|e);
morning: 's ochtends, 's morgens; afternoon: 's middags; evening: 's avonds; 24:00: middernacht;
christmas: kerst, kerstmis; easter: pasen; newyear: nieuwjaar; _: goede morgen;
doubtful: mei, augustus, lente; alone: weekday;
common: ik, je, heb, wat, wanneer, mijn, niet, is, dat, ben, hoe, er, zijn, waar
"""

RUSSIAN = """
months: январ(ь|я|е|ю|ем), феврал(ь|я|е|ю|ем), март(|а|е|у|ом), апрел(ь|я|е|ю|ем),
  ма(й|я|е|ю|ем), июн(ь|я|е|ю|ем), июл(ь|я|е|ю|ем), август(|а|е|у|ом), сентябр(ь|я|е|ю|ем),
  октябр(ь|я|е|ю|ем), ноябр(ь|я|е|ю|ем), декабр(ь|я|е|ю|ем);
weekdays: понедельник(|а), вторник(|а), сред(а|у|ы), четверг(|а), пятниц(а|у|ы), суббот(а|у|ы),
  воскресень(е|я);
seasons: весн(а|ы|у), лет(о|а), осен(ь|и), зим(а|ы|у);
in spring: весной; in summer: летом; in autumn: осенью; in winter: зимой;
numbers: один/одну, два/две/пару, три, четыре, пять, шесть, семь, восемь, девять, десять,
  одиннадцать, двенадцать;
few: несколько; 1th: первого; minute: минут(|у|ы); hour: час(|а|ов); day: день, дня, дней;
weekend: выходны(е|х); week: недел(я|е|ю|и|ь); month: месяц(|а|е|ев); quarter: квартал(|е);
year: год(|а|у), лет, г, г.; today: сегодня; yesterday: вчера; tomorrow: завтра;
ereyesterday: позавчера; overmorrow: послезавтра; now: сейчас;
last: прошл(ый|ая|ое|ой|ом|ую|ого|ым|ых|ые); past: последн(ие|ий|юю|их);
this: эт(от|а|ой|ом|у|ого|им|их|и); next: следующ(ий|ая|ее|ей|ем|ую|его|им|их|ие); ago: назад;
in: в, во, на, за, через; and: и; between: между; before: до, перед; after: после;
since: с, со, начиная с; until: по; just: незадолго, сразу; early: начал(е|а); mid: середин(е|ы);
late: конц(е|а); the: числа; every: кажд(ый|ую|ое|ые); morning: утра, утром; afternoon: днем;
evening: вечера, вечером; 12:00 pm: полдень; 24:00: полночь; newyear: новый год, нового года;
_: в среду разработки
"""

_HAN = ["一", "二", "三", "四", "五", "六", "七", "八", "九"]
_HAN_NUMBERS = [*_HAN, *(f"{tens}十{ones}" for tens in ("", "二", "三") for ones in ("", *_HAN))]
_HAN_CALENDAR = f"""
numbers: {", ".join(_HAN_NUMBERS[:31])};
months: {", ".join(f"({n}|{n:02}|{_HAN_NUMBERS[n - 1]})月(|份)" for n in range(1, 13))};
alone: weekday, month, year;
"""

CHINESE = f"""{_HAN_CALENDAR}
weekdays: {", ".join(f"(周|週|星期|礼拜){day}" for day in (*_HAN[:6], "(日|天)"))};
in spring: 春天, 春季; in summer: 夏天, 夏季; in autumn: 秋天, 秋季; in winter: 冬天, 冬季;
2: 两, 兩; few: 几, 幾; minute: 分, 分钟; hour: 小时, 个小时; day: 天, 日, 号, 號;
weekend: 周末, 週末; week: 周, 週, 星期, 个星期, 礼拜; 1 week: 一周; month: 个月, 個月; year: 年;
today: 今天, 今日; yesterday: 昨天, 昨日; tomorrow: 明天; ereyesterday: 前天;
overmorrow: 后天, 後天; now: 现在; today evening: 今晚; yesterday evening: 昨晚;
last month: 上(|个|個)月; this month: 这个月, 這個月, 本月; next month: 下(|个|個)月;
last year: 去年; this year: 今年; next year: 明年; 2 year ago: 前年; few day ago: 前几天;
calendarlast: 上, 上个; calendarthis: 这, 这个, 這, 本; calendarnext: 下, 下个;
past: 过去, 最近; ago: 前, 以前, 之前; later: 后, 後, 以后, 之后; in: 在; the: 的; from: 从, 從;
since: 自从; to: 到, 至; and: 和; -between: 之间; -since: 以来, 起, 开始;
-early: 初, 上旬; -mid: 中旬; -late: 底, 末, 下旬; every: 每; every month: 每月; oclock: 点, 點;
30: 半; morning: 早上, 上午; afternoon: 下午; evening: 晚上; christmas: 圣诞节; newyear: 元旦;
_: 五月天, 这个月亮, 马上, 以上, 一下, 后来, 然后;
common: 我, 你, 了, 什, 么, 吗, 是
"""

JAPANESE = f"""{_HAN_CALENDAR}
weekdays: {", ".join(f"{day}曜(|日)" for day in "月火水木金土日")};
seasons: 春, 夏, 秋, 冬; few: 数; minute: 分; hour: 時間; day: 日, 日間; weekend: 週末;
week: 週, 週間; month: (か|ヶ|ヵ|カ|ケ)月; year: 年; today: 今日, 本日; yesterday: 昨日, きのう;
tomorrow: 明日, あした; ereyesterday: 一昨日, おととい; overmorrow: 明後日, あさって;
today morning: 今朝; today evening: 今夜, 今晩; yesterday evening: 昨夜, 昨晩;
last week: 先週; this week: 今週; next week: 来週; last weekend: 先週末; this weekend: 今週末;
last month: 先月; this month: 今月; next month: 来月; last year: 去年, 昨年; this year: 今年;
next year: 来年; 2 year ago: 一昨年; this: この; past: 過去, ここ; ago: 前, 以前, より前;
later: 後; -in: に; the: の; -since: から, 以降, 以来; -until: まで; to: 〜, ～; and: と;
-between: の間; -early: 初め, 上旬; -mid: 中旬; -late: 末, 下旬; every: 毎; every month: 毎月;
oclock: 時; 30: 半; morning: 朝, 午前; afternoon: 午後; evening: 夜; christmas: クリスマス;
newyear: 正月; _: 青春, 明日香, 今日は。;
common: は, を, た, し, か, 何, 私
"""

IN_LATIN_SCRIPT = (ENGLISH, GERMAN, FRENCH, SPANISH, PORTUGUESE, ITALIAN, DUTCH)
IN_OTHER_SCRIPTS = (RUSSIAN, CHINESE, JAPANESE)
