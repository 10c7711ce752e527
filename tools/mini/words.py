"""The words and sentence patterns that all generated text is made of."""

import re
import string
from random import Random


def _listed(words: str) -> list[str]:
    return words.split()


NAMES = _listed(
    "Anna Ben Clara David Emma Felix Grace Henry Iris Jack Kate Leo Maya Noah Olga Paul Rosa Sam Tom Vera Alice Bob "
    "Chen Dina Eric Finn Hugo Ivan Lily Max Nina Omar"
)
CITIES = _listed(
    "Paris London Rome Berlin Madrid Oslo Tokyo Cairo Lima Delhi Vienna Dublin Lisbon Prague Athens Seoul Sydney "
    "Boston Toronto Beijing Nairobi Warsaw Chicago Mumbai"
)
ANIMALS = _listed("cat dog fox bear rabbit mouse horse duck frog goat lion tiger wolf sheep bird fish pig deer hen bee")
COLOURS = _listed("red blue green yellow black white brown pink grey purple silver golden")
FOODS = _listed("bread rice soup cheese apples honey cake beans pasta carrots plums nuts eggs corn pears berries")
THINGS = _listed("key ball hat book box coin lamp ring map bell boat cup drum kite rope stone shell basket")
PLACES = _listed("forest river garden hill lake village market bridge field beach castle farm valley island road sea")
TRAITS = _listed("small brave quiet kind clever happy shy young lazy curious gentle proud busy tiny wise friendly")
COMMON_WORDS = _listed(
    "the a of and to in is it you that he was for on are with as I his they be at one have this from or had by not "
    "but what some we can out other were all there when up use your how said an each she which do their time if will "
    "way about many then them would like so these her long make see two has look more day could go come did my no "
    "most who over know than first people may down been now any new work hello world quick jumps good morning test "
    "why code write explain capital life"
)
ALL_WORDS = NAMES + CITIES + ANIMALS + COLOURS + FOODS + THINGS + PLACES + TRAITS + 2 * COMMON_WORDS

STORY = (
    "[Once upon a time|Long ago|One spring|Some years ago], there was a {trait} {animal} named {name}. "
    "{name} [lived|had a little house|liked to play|slept] [near|by|beside] the {place}"
    "[ and loved to eat {food}| with a {other} called {friend}|, far from the city|].",
    "[One day|One morning|One cold night|After the rain], {name} [found|lost|saw|dreamed of] a {colour} {thing} "
    "[under a tree|in the grass|behind the door|on the way to the {far}].",
    '["What shall I do?" asked {name}.|The {animal} [thought about it all day|could not sleep|was very surprised].|'
    "It was the [best|oldest|strangest] {thing} in the whole {place}.]",
    "[So|Then|At last|The next day] {name} [walked|ran|hurried|went] to the {far} to [see|ask|visit] {friend}, the "
    "[old|wise|friendly|tall] {other}.",
    '["I can help you," said {friend}.|"That is a fine {thing}," said {friend}.|{friend} [smiled|laughed|listened] '
    "and [gave {name} some {food}|told a long story|sang a song].]",
    "[Together they|The two friends|They] [carried the {thing} home|played with the {thing}|sat by the fire|"
    "watched the stars|shared some {food}] [until it was dark|and talked for hours|as the wind blew|in the warm sun].",
    "[From that day on, {name} was never alone.|{name} went to bed tired and happy.|"
    "And the {trait} {animal} never forgot the {colour} {thing}.]",
)
DESCRIPTION = (
    "The {place} is [quiet|wide|cold|bright|beautiful] [in the morning|at night|in winter|in summer|after the rain].",
    "A {trait} {animal} [sleeps|plays|waits|looks for {food}] [under a tree|in the grass|by the water|in the sun].",
    "[Far away|Beyond it|To the north|On a clear day] you can see the {far}[ and a {colour} house| under the sky|].",
    "[People come here to|Children like to|It is a good place to] [rest|walk|sing|watch the stars|eat {food}].",
)

_CHOICE = re.compile(r"\[([^\[\]]*)\]")


def expand(random: Random, pattern: str, **slots: object) -> str:
    """Picks one alternative of each [a|b], innermost first, then fills the {slots}."""
    choices = 1
    while choices:
        pattern, choices = _CHOICE.subn(lambda match: random.choice(match[1].split("|")), pattern)
    return pattern.format(**slots)


def invented_word(random: Random) -> str:
    """A word that cannot be memorised, and so has to be copied."""
    if random.random() < 0.3:
        return "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 6)))
    syllables = (random.choice("bcdfghklmnprstvwz") + random.choice("aeiou") for _ in range(random.randint(1, 3)))
    return "".join(syllables) + random.choice(["", "", "n", "r", "s", "l", "t"])


def any_word(random: Random) -> str:
    kind = random.random()
    if kind < 0.8:
        return random.choice(ALL_WORDS)
    if kind < 0.93:
        return invented_word(random)
    if kind < 0.97:
        return random.choice([str.capitalize, str.capitalize, str.upper])(random.choice(ALL_WORDS))
    return str(random.randrange(10 ** random.randint(1, 4)))


def phrase(random: Random, most_words: int) -> str:
    return " ".join(any_word(random) for _ in range(random.randint(1, most_words)))
