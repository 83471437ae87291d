"""English words that judge a product, and words too general to be an aspect.

The lists serve many kinds of product. A word whose sign depends on the product (warm, thin, loud)
has no sign here, and counts only in phrases such as "too loud" and "loud enough".
"""

from functools import cache

from kgxai.text.cleaning import word_set

# VADER's lexicon was made for social media, and lacks or underrates these words of reviews.
_PRAISE = word_set(
    """acceptable accurate adequate affordable alright breathable clever comfy compact consistent
    convenient cozy crisp decent dependable durable easy economical effortless ergonomic exceptional
    fair fast fine flawless flavorful fluffy functional handy impeccable incredible indestructible
    inexpensive informative ingenious intuitive legible lightweight lush nifty ok okay phenomenal
    portable practical precise prompt quick readable reasonable reliable responsive robust roomy
    rugged seamless secure sleek smooth snug solid spacious spectacular speedy stable stellar
    straightforward stunning sturdy stylish tasty unbeatable unobtrusive versatile vibrant vivid
    worth worthwhile attentive believable courteous immaculate insightful interesting juicy
    knowledgeable memorable polite spotless suspenseful witty"""
)
_BLAME = word_set(
    """awkward bland blurry brittle buggy bulky cheesy chintzy clumsy clunky confusing crooked
    cumbersome difficult fiddly finicky flimsy fragile glitchy grainy impractical inaccurate
    inconsistent inconvenient itchy lackluster leaky lifeless loose mediocre misleading muddy
    muffled noisy overpriced pointless pricey pricy rusty scratchy shoddy shrill slippery sloppy
    slow sluggish soggy stale subpar tacky tedious tinny tricky underwhelming uneven unreadable
    unreliable unresponsive unusable wobbly bumpy cliched clichéd dingy expensive filthy flavorless
    forgettable greasy implausible inattentive inedible intrusive laggy moldy predictable rancid
    repetitive smelly tasteless trite unfriendly unhelpful uninteresting unprofessional
    unwatchable"""
)
# These have a sign in VADER, but in a review they mostly describe, as in "a tragic ending", or tell
# of a person's mood.
_NO_SIGN = word_set(
    """active afraid aggressive amazed bold bright clean confident crazy critical curious dead
    dedicated dirty disappointed distorted dynamic excited fake favorite festive fit free funny
    gentle glad grand grateful happy harmonic healthy honest hopeful huge impressed innocent
    interested like lucky mad natural negative optimistic original pleased popular positive proud
    ready recommend sad safe satisfied scared sick sorry special super sure thankful tired true
    unhappy upset violent welcome wicked wise worried wrong angry brutal cruel deadly doubt evil
    lose frightening guilty heartbreaking lonely scary sinister terrifying tragic"""
)
_LEAST_VALENCE = 1.5  # On VADER's scale of -4 to 4. Weaker words are seldom judgements.


def _signs(up: str, down: str) -> dict[str, int]:
    return dict.fromkeys(up.split(), 1) | dict.fromkeys(down.split(), -1)


# The parser often takes these for verbs, as if "the story is gripping" told of an action.
PARTICIPLES = _signs(
    """amazing appealing captivating charming compelling convincing engaging engrossing entertaining
    exciting fascinating flattering gripping inspiring inviting pleasing refreshing relaxing
    riveting satisfying stunning thrilling welcoming""",
    """annoying appalling boring confusing depressing disappointing disgusting distracting
    frustrating infuriating irritating misleading underwhelming unconvincing unflattering cramped
    contrived damaged outdated overcooked overpriced overrated undercooked""",
)
# "High" praises quality and blames a price: the sign is the amount's times the measure's.
_AMOUNTS = _signs("high steep hefty", "low minimal")
_MEASURES = _signs(
    "quality value resolution accuracy durability performance capacity",
    "price cost fee noise latency maintenance consumption",
)
_DURATIONS = _signs("long", "short")
_SPANS = _signs("life lifespan", "wait")
# A dirty room is a fault, where a dirty sound or joke may be the point.
_STATES = _signs("clean fresh", "dirty stained")
_KEPT_CLEAN = word_set(
    """room bathroom toilet shower kitchen hotel apartment restaurant pool floor carpet bed sheet
    towel table plate food bread fish salad fruit vegetable ingredient"""
)
_PRICES = word_set("price cost shipping")
# As a modifier these are as often a name or a kind as a judgement: "solid wood", "fine print".
ONLY_AS_PREDICATE = word_set(
    "clear fair fine loose portable pretty secure solid strong sweet worth"
)
SPEEDS = word_set("fast quick slow")
SERVICES = word_set("shipping shipment delivery service response processing installation setup")

MANNER = _signs(
    """well great fine good perfect perfectly beautifully flawlessly nicely wonderfully smoothly
    reliably accurately solidly sturdily securely snugly comfortably excellently superbly
    reasonably properly correctly""",
    "poorly badly cheaply horribly terribly",
)
# Verbs that a manner turns into a judgement of their subject: "the lid fits well".
PERFORMING = word_set(
    """work function perform operate run hold fit sound look feel taste smell play wash cut cook
    make build construct design craft finish pack package price write"""
)
# "It sounds great" is about the sound.
IMPLIED_ASPECTS = {verb: verb for verb in ("sound", "look", "feel", "taste", "smell", "fit")} | {
    "price": "price",
    "build": "construction",
    "construct": "construction",
    "design": "design",
    "package": "packaging",
}
LIKING = _signs("love like enjoy adore appreciate", "hate dislike")
MOODS = _signs(
    "happy happier pleased impressed satisfied thrilled delighted",
    "disappointed unhappy dissatisfied",
)
FAILING = word_set(
    """break fail suck stink die leak malfunction rattle wobble crack rust crash freeze fray
    shrink"""
)
TROUBLES = word_set("problem issue trouble complaint")
FAULTS = word_set("noise hum hiss buzz static lag glare odor leak rattle wobble aftertaste")

GENERIC = word_set(
    """thing one ones item product unit piece stuff something anything nothing everything lot bit
    kind type sort way time day week month year hour minute moment while life job work idea choice
    option buy purchase deal bargain investment addition alternative replacement solution bet luck
    reason point part place spot side end amount number couple pair bunch set variety selection
    range level result experience review rating star news surprise bonus plus touch difference
    change improvement upgrade problem issue trouble complaint fact example chance opportunity
    condition shape use start find fun shot score care advice tip thank order situation matter
    aspect feature benefit advantage combination compromise balance match application purpose
    occasion rest other version top all none half both bang money buck effort attempt sign habit
    guy girl boy man woman person people folk friend family kid child baby son daughter wife husband
    mom dad mother father brother sister niece nephew grandson granddaughter user beginner customer
    looking sounding ability fan reviewer recipient world"""
)
# These take their meaning from the noun before them: "battery life", "sound quality".
COMPOUND_ENDS = word_set(
    "life time level range feature option selection experience quality service"
)
# The lemmatiser cuts an s from singulars, and from plurals that have no singular in that sense.
KEEPS_S = word_set(
    """lens atlas thermos canvas bias alias gas iris chassis series species news cosmos bus plus
    bonus chorus focus status octopus cactus asparagus hummus citrus tennis clothes jeans pants
    shorts trousers leggings tights pajamas pyjamas overalls scissors pliers tweezers tongs
    binoculars goggles sunglasses eyeglasses electronics graphics acoustics ergonomics aesthetics
    optics physics lyrics fries"""
)
SINGULARS = (
    {f"{noun}es": noun for noun in KEEPS_S}
    | {noun: noun for noun in KEEPS_S}
    | {"lense": "lens", "bases": "base", "leaves": "leaf", "axes": "axe"}
)


@cache
def _polarities() -> dict[str, int]:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    strong = {
        word: 1 if valence > 0 else -1
        for word, valence in SentimentIntensityAnalyzer().lexicon.items()
        if abs(valence) >= _LEAST_VALENCE and word not in _NO_SIGN
    }
    return (
        strong | dict.fromkeys(_PRAISE, 1) | dict.fromkeys(_BLAME, -1) | PARTICIPLES | {"cool": 1}
    )


def polarity(adjective: str, noun: str) -> int:
    """Return 1 if the adjective praises the noun, -1 if it blames it, and 0 if that is unclear."""
    if adjective in _AMOUNTS:
        return _AMOUNTS[adjective] * _MEASURES.get(noun, 0)
    if adjective in _DURATIONS:
        return _DURATIONS[adjective] * _SPANS.get(noun, 0)
    if adjective in _STATES:
        return _STATES[adjective] if noun in _KEPT_CLEAN else 0
    if adjective in ("cheap", "right") and noun in _PRICES:
        return 1
    return _polarities().get(adjective, 0)
