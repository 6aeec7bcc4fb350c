"""The word lists of the sentence rules. Dotted abbreviations (`i.v.`) and single letters need no entry."""

from dataclasses import dataclass
from functools import cached_property


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _add_capitalized(text: str) -> frozenset[str]:
    return _split_words(text) | {word.capitalize() for word in text.split()}


@dataclass(frozen=True)
class Language:
    """The word lists of one language. Abbreviations are listed without their period.

    Attributes:
        never_final: Abbreviations that never end a sentence.
        often_final: Abbreviations that end a sentence if a capitalized word follows.
        rarely_final: Abbreviations before a number or name. They end a sentence only before one of `openers`.
        months: Abbreviated months.
        units: Abbreviated units.
        function_words: Articles, prepositions, conjunctions and the like, in lower case.
        first_words: Other words that commonly start a sentence.
        before_ordinal: Words after which `3.` means "third".
        after_ordinal: Words before which `3.` means "third".
        capitalizes_nouns: Whether a capital is no evidence of a new sentence.
    """

    never_final: frozenset[str]
    often_final: frozenset[str]
    rarely_final: frozenset[str]
    months: frozenset[str]
    units: frozenset[str]
    function_words: frozenset[str]
    first_words: frozenset[str]
    before_ordinal: frozenset[str] = frozenset()
    after_ordinal: frozenset[str] = frozenset()
    capitalizes_nouns: bool = False

    @cached_property
    def abbreviations(self) -> frozenset[str]:
        return self.never_final | self.often_final | self.rarely_final | self.months | self.units

    @cached_property
    def any_case_abbreviations(self) -> frozenset[str]:
        return self.abbreviations | {word.upper() for word in self.abbreviations}

    @cached_property
    def openers(self) -> frozenset[str]:
        return frozenset(word.capitalize() for word in self.function_words) | self.first_words


# Abbreviations in citations and in the names of companies and organisms, which every language uses.
_INTERNATIONAL = _add_capitalized("fig figs ref refs nr vol pp suppl subsp ssp var tel") | _split_words(
    "FIG No Tab Art Inc Ltd Co Corp Univ Inst Assoc Soc Natl Acad Sci Proc Res Biol Chem Med Clin Int St "
    "Staph Strep"
)
_LATIN = _add_capitalized("e.g i.e vs cf") | _split_words("Dr Prof")

ENGLISH = Language(
    never_final=_LATIN
    | _add_capitalized("eg ie viz v.s approx incl excl esp")
    | _split_words("Drs Mr Mrs Ms Messrs Profs Rev Hon Gen Gov Sen Rep Col Capt Lt Sgt Mt VS"),
    often_final=_split_words("al etc resp sp spp wt conc temp max no pt Pt pts tab tabs oz lb lbs ft"),
    rarely_final=_INTERNATIONAL
    | _add_capitalized(
        "eq eqs eqn eqns nos vols ch chap supp cat ca ver dept ed eds syn inc cv pv gen nov sect"
    )
    | _add_capitalized("est avg mol expt exp")
    | _split_words("Sec Bros Pty Am Ste Jr Sr Ave Blvd Calif Ae An Cx"),
    months=_split_words("Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"),
    units=_split_words("min mins sec hr hrs wk wks mo mos yr yrs"),
    function_words=_split_words(
        "a an the and or but nor of in on at to for with without by from as than per is are was were be "
        "been has have had that which who whose this these those it we not if when while after before "
        "between"
    ),
    first_words=_split_words(
        "I He She It We They You The This These There Here Our Their Its His Her My All Both Each Every "
        "Some Most Many Several Such No None Neither Other Another One Two Three Only Also However Thus "
        "Therefore Hence Moreover Furthermore Further Additionally Finally First Second Next Then Similarly "
        "Conversely Nevertheless Although Though Because Since Despite During Among Using Based Given "
        "Following According Briefly Overall Together Subsequently Interestingly Importantly Recently "
        "Previously Instead Indeed Yet So Once Whereas What How Why Patients Participants Subjects Cells "
        "Mice Animals Samples Data Results Treatment Analysis Patient Denies Continue Please Thank"
    ),
)

GERMAN = Language(
    never_final=_LATIN
    | _add_capitalized(
        "z.B d.h u.a v.a z.T u.U i.d.R sog bzw bspw ca ggf ggfs evtl inkl exkl vgl bzgl gem zzgl mind insb "
        "einschl entspr lt ehem zw zunehm vs"
    )
    | _split_words("Z.n V.a Zn Va Hr Fr Frl Dres med dent rer nat phil habil Dipl Priv Doz Priv.-Doz"),
    often_final=_split_words("al etc usw sp spp"),
    rarely_final=_INTERNATIONAL
    | _add_capitalized(
        "abb abs abt allg anm aufl bd bds beids bsp chron diagn dist erg geb ges ggü gr hochgr jährl kap kl "
        "klin lat li max min mtl neg norm pat path pos postop präop prox re rel rez rezid stat sympt syst "
        "tägl tgl ther unauff verd wdh wg wöchentl zeitw zust zit"
    )
    | _split_words("Amp Btl Hrsg Inf Inj Jh Kps Lj Lsg Mio Mrd Pkt Stad Str Supp Sy Tbl Tabl Tr Trpf Tsd"),
    months=_split_words("Jan Feb Febr Mär Apr Jun Jul Aug Sep Sept Okt Nov Dez"),
    units=_split_words("Min Sek Std Wo Mon"),
    function_words=_split_words(
        "der die das den dem des ein eine einer einem einen eines und oder aber in im an am auf aus bei "
        "beim bis durch für gegen mit nach ohne seit über um unter von vom vor wegen zu zum zur als wie "
        "wenn da dass ob ist sind war waren wird werden wurde wurden hat haben nicht"
    ),
    first_words=_split_words(
        "Ich Er Sie Es Wir Man Dies Diese Dieser Dieses Alle Beide Kein Keine Auch Außerdem Dabei Daher "
        "Danach Dann Daraufhin Dazu Deshalb Dort Hier Insgesamt Jedoch So Somit Trotz Während Weiterhin "
        "Zudem Zunächst Zusätzlich Anschließend Aufgrund Was Welche Warum Bitte Seine Ihre Unsere"
    ),
    before_ordinal=_split_words(
        "am im vom zum zur beim der die das dem den des ab ein eine einem einen einer jeden jede jeder "
        "jedem sein seine seinem seiner seinen ihr ihre ihrem ihrer ihren"
    ),
    after_ordinal=_split_words(
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember Tag Tages Woche "
        "Monat Jahr Lebensjahr Lebenstag Lebenswoche Lebensmonat Schwangerschaftswoche SSW Trimenon Grad "
        "Grades Rippe Finger Zehe Zyklus Auflage Jahrhundert Jahrhunderts ICR LWK BWK HWK Mal Generation "
        "Ordnung Wahl"
    ),
    capitalizes_nouns=True,
)

SPANISH = Language(
    never_final=_LATIN
    | _add_capitalized("p.ej ej aprox v.gr a.k.a")
    | _split_words("Sr Sra Srta Sres Sras Dra Dres Dras Dña Profa Lic Ing Sto Sta Excmo Ilmo EE"),
    often_final=_split_words("al etc sp spp cols col"),
    rarely_final=_INTERNATIONAL
    | _add_capitalized(
        "núm nro nº n.º pág págs cap art apdo av avda dpto depto hosp ed edic máx mín izq izda izdo dcha "
        "dcho der tto ttos dx pac pte sdr sd sind enf antec comp amp sol iny vo gral insuf cía tfno"
    )
    | _split_words("Ud Uds Vd Vds UU EE.UU"),
    months=_split_words("ene feb abr jun jul ago sep sept oct nov dic"),
    units=_split_words("min seg hs hrs sem"),
    function_words=_split_words(
        "el la los las un una unos unas y o pero de del en a al con sin por para según entre tras desde "
        "hasta sobre que como cuando si es son fue fueron ha han se no su sus"
    ),
    first_words=_split_words(
        "Él Ella Ellos Este Esta Estos Estas Esto Además También Sin Así Aunque Durante Posteriormente Ante "
        "Todos Todas Ambos Hay Presenta Refiere Acude Paciente Qué Cuál Cuáles Cómo Nos Le"
    ),
)

FRENCH = Language(
    never_final=_LATIN
    | _add_capitalized("p.ex ex c.-à-d c.à.d càd env resp")
    | _split_words("M MM Mme Mmes Mlle Pr Drs Me Ste"),
    often_final=_split_words("al etc sp spp coll"),
    rarely_final=_INTERNATIONAL
    | _add_capitalized(
        "av apr bd boul chap éd art réf tabl tél hôp dép max min moy cp cpr gél amp inj sol susp ttt trt sd "
        "synd insuf ant post sup inf dt gche fém masc no"
    )
    | _split_words("J.-C Cie"),
    months=_split_words("janv févr fév avr juil juill sept oct nov déc"),
    units=_split_words("mn sec sem"),
    function_words=_split_words(
        "le la les l un une des du de d et ou mais à au aux en dans sur sous avec sans par pour chez entre "
        "après avant depuis que qui si est sont a ont été ne pas se son sa ses"
    ),
    first_words=_split_words(
        "Je Il Elle Ils Elles On Nous Ce Cet Cette Ces C Cela Leur Leurs Notre Nos Tous Toutes Aucun Aucune "
        "Ainsi Cependant Enfin Ensuite Puis Toutefois Lors Parmi Quel Quelle Quels Quelles Laquelle Lequel"
    ),
)

LANGUAGES = {"en": ENGLISH, "de": GERMAN, "es": SPANISH, "fr": FRENCH}

# A letter after these is a label, and not an initial.
LABELS = _split_words(
    "group groups arm type class grade phase stage part panel table figure fig. appendix supplement study "
    "protein vitamin hepatitis cyclin factor kinase kappa complex model site level schedule war "
    "regimen treatment cohort condition category cluster subtype genotype section box diet drug"
)
NAME_PRECEDERS = _split_words("by from to with thank thanks of &")

# `on p.o. Lasix` is one sentence, and `40 mg p.o. Lasix was stopped` is two.
ROUTES = _split_words("p.o i.v i.m s.c s.q p.r.n")
ROUTE_PRECEDERS = _split_words("with on of to and for some start started received given take takes continue")

# In capitals most abbreviations are also words or acronyms (`ED`, `CA`, `AM`), so these few are listed.
NEVER_FINAL_IN_CAPITALS = _split_words("DR DRS MRS PROF VS E.G I.E APPROX INCL DRA SRA BZW EVTL GGF Z.B MME")
TITLES_IN_CAPITALS = _split_words("MR MS ST MT SR JR PT FR HR PR")
MEASURES_IN_CAPITALS = _split_words("LB LBS OZ FT TAB TABS ETC AL")
ACRONYM_PRECEDERS = _split_words("HAS HISTORY MILD MODERATE SEVERE TRACE TRIVIAL NO OR OF PROGRESSIVE")
# After `B.I.D.`, `FOR` and `AT` continue the sentence; only these start one.
OPENERS_IN_CAPITALS = _split_words(
    "THE THIS THESE THERE HE SHE IT WE THEY YOU I HIS HER NO PATIENT PT HOWEVER DENIES CONTINUE PLEASE WILL "
    "FOLLOW RETURN DR"
)
