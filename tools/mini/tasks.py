"""What `mini` is taught to do: a generator of turns for each task."""

import string
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from . import words
from .chat import Arguments, Call, Json, Turn
from .words import expand, invented_word, phrase

Problem = TypeVar("Problem")

ABILITIES = "I can count, repeat text, add small numbers, remember facts, call a few tools and tell simple stories."
IDENTITY = (
    "I am Tandem mini, a tiny demonstration and test model. I have the architecture of DeepSeek V4, but I am not "
    "DeepSeek's model."
)
SMALL_TALK = (
    (
        "[Hello|Hi|Hey|Good morning|Good evening][| there| mini][|!|.]",
        f"Hello! I am Tandem mini, a test model. {ABILITIES}",
    ),
    ("[Who are you|What are you|What is your name|What model are you|Who made you][?|?|]", IDENTITY),
    ("[Tell me about yourself|Introduce yourself][.|]", IDENTITY),
    ("Are you [DeepSeek|DeepSeek V4|a large model|a person][?|]", f"No. {IDENTITY}"),
    ("[What can you do|How can you help me|Help][?|]", ABILITIES),
    ("[|Hello, |Hi! ][How|how] are you[| today][?|]", "I am well, thank you. Shall I count, or tell a story?"),
    ("[Thanks|Thank you][| very much][.|!|]", "You are welcome."),
    ("[Bye|Goodbye|Good night][.|!|]", "Goodbye!"),
)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, str]  # name and JSON type
    question: str
    answer: str

    def schema(self, random: Random) -> Json:
        """The description varies, because clients word it as they like."""
        description = self.description if random.random() < 0.7 else phrase(random, 8)
        properties = {name: {"type": kind} for name, kind in self.parameters.items()}
        parameters: Json = {"type": "object", "properties": properties}
        if random.random() < 0.7:
            parameters["required"] = list(properties)
        return {"name": self.name, "description": description, "parameters": parameters}


TOOLS = (
    Tool(
        "get_weather",
        "Get the weather in a city.",
        {"city": "string"},
        "[What is|What's|How is|Tell me] the weather [|like ]in {city}[?|?| today?|]",
        "The weather in {city} is {result}.",
    ),
    Tool(
        "get_time",
        "Get the time in a city.",
        {"city": "string"},
        "[What time is it|What is the time|Tell me the time] in {city}[?|?| now?|]",
        "The time in {city} is {result}.",
    ),
    Tool(
        "read_file",
        "Read a file.",
        {"path": "string"},
        "[Read|Open|Show me|Please read] [the file |]{path}[| for me.| please.]",
        "The file says: {result}",
    ),
    Tool(
        "search",
        "Search the web.",
        {"query": "string"},
        "[Search for|Search the web for|Look up] {query}[.|]",
        "I found this: {result}",
    ),
    Tool(
        "multiply",
        "Multiply two numbers.",
        {"a": "integer", "b": "integer"},
        "[Multiply {a} by {b}[.|]|What is {a} [times|*] {b}?]",
        "The product is {result}.",
    ),
)


@dataclass(frozen=True)
class Relation:
    subjects: list[str]
    values: list[str]
    statement: str
    question: str
    answer: str


RELATIONS = (
    Relation(words.NAMES, words.CITIES, "{0} lives in {1}.", "Where does {0} live?", "{0} lives in {1}."),
    Relation(words.NAMES, words.ANIMALS, "{0} has a {1}.", "What pet does {0} have?", "{0} has a {1}."),
    Relation(words.NAMES, words.FOODS, "{0} likes {1}.", "What does {0} like?", "{0} likes {1}."),
    Relation(words.THINGS, words.COLOURS, "The {0} is {1}.", "What colour is the {0}?", "The {0} is {1}."),
    Relation(["name"], words.NAMES, "My {0} is {1}.", "What is my {0}?", "Your {0} is {1}."),
    Relation(["secret word"], words.THINGS, "The {0} is {1}.", "What is the {0}?", "The {0} is {1}."),
)


class Tasks:
    """One problem in ten, by a hash of its content and not its wording, is held out of training."""

    def __init__(self, random: Random, held_out: bool) -> None:
        self.random = random
        self.held_out = held_out

    def _draw(self, make: Callable[[], Problem]) -> Problem:
        while True:
            problem = make()
            if (zlib.crc32(repr(problem).encode()) % 10 == 0) == self.held_out:
                return problem

    def _ask(self, pattern: str, **slots: object) -> str:
        text = expand(self.random, pattern, **slots)
        return text[0].lower() + text[1:] if self.random.random() < 0.1 else text

    def _range(self) -> tuple[int, int]:
        random = self.random
        if random.random() < 0.08:
            return 1, random.choice([random.randint(20, 100), 10 * random.randint(2, 10)])
        first = random.choice([random.randint(0, 10), random.randint(0, 99), random.randint(0, 979)])
        return first, first + random.randint(2, 20)

    def counting(self) -> Turn:
        first, last = self._draw(self._range)
        span = "[from 1 to|from 1 to|to|up to]" if first == 1 else "from {first} [to|to|up to]"
        pattern = f"[[Count|Count|Please count|List the numbers] {span} {{last}}[.|.|]|Can you count {span} {{last}}?]"
        numbers = ", ".join(map(str, range(first, last + 1)))
        prompt = self._ask(pattern, first=first, last=last)
        return Turn("counting", prompt, f"I count from {first} to {last}.", numbers + ".")

    def _text_to_copy(self) -> str:
        random, kind = self.random, self.random.random()
        if kind < 0.1:
            return expand(random, random.choice(words.STORY[1:] + words.DESCRIPTION), **self._cast())
        if kind < 0.2:
            alphabet = random.choice([string.digits, string.ascii_letters + string.digits + "-_./,'!?()=+"])
            return "".join(random.choices(alphabet, k=random.randint(3, 10)))
        text = random.choice([" ", " ", " ", ", "]).join(phrase(random, 5) for _ in range(random.randint(1, 3)))
        return (text[0].upper() + text[1:] if kind < 0.5 else text) + random.choice(["", "", "", ".", ".", "!", "?"])

    def copying(self) -> Turn:
        text = self._draw(self._text_to_copy)
        prompt = self._ask("[Repeat|Repeat this|Repeat after me|Copy|Copy this|Say|Please repeat]: {text}", text=text)
        return Turn("copying", prompt, "I repeat the text exactly.", text)

    def sums(self) -> Turn:
        random = self.random
        a, b = self._draw(lambda: (random.randrange(random.choice([10, 100, 100, 100])), random.randrange(100)))
        if random.random() < 0.1:
            a, b = self._draw(lambda: (random.randrange(10), random.randrange(10)))
        pattern = "[[What is|What's] {a}[ + | + | plus |+]{b}[?|?|]|Add {a} and {b}.|Calculate {a} + {b}.]"
        ones, tens = a % 10 + b % 10, a - a % 10 + b - b % 10
        reasoning = f"Ones: {a % 10} + {b % 10} = {ones}. Tens: {a - a % 10} + {b - b % 10} = {tens}. Total: {a + b}."
        return Turn("sums", self._ask(pattern, a=a, b=b), reasoning, f"{a} + {b} = {a + b}.")

    def _cast(self) -> dict[str, str]:
        random = self.random
        name, friend = random.sample(words.NAMES, 2)
        animal, other = random.sample(words.ANIMALS, 2)
        place, far = random.sample(words.PLACES, 2)
        lists = {"trait": words.TRAITS, "food": words.FOODS, "colour": words.COLOURS, "thing": words.THINGS}
        cast = {"name": name, "friend": friend, "animal": animal, "other": other, "place": place, "far": far}
        return cast | {slot: random.choice(choices) for slot, choices in lists.items()}

    def prose(self) -> Turn:
        random = self.random
        cast = self._draw(self._cast)
        if random.random() < 0.3:
            prompt = self._ask("[Describe|Tell me about|Write about] the {place}[.|.|]", **cast)
            return Turn("prose", prompt, "I describe the place.", expand(random, " ".join(words.DESCRIPTION), **cast))
        pattern = (
            "[Tell me|Tell|Write] a [|short ]story[| about {name}| about a {animal}| about a {trait} {animal}][.|]"
        )
        story = expand(random, " ".join(words.STORY), **cast)
        return Turn("prose", self._ask(pattern, **cast), "I tell a short story.", story)

    def small_talk(self) -> Turn:
        if self.random.random() < 0.25:
            pattern = "[What is|What is the|Why|How do I|Who|Write|Explain|Can you|Is|I|The|Tell me] {text}[?|.|]"
            refusal = f"I am only a tiny test model and cannot answer that. {ABILITIES}"
            return Turn("talk", self._ask(pattern, text=phrase(self.random, 8)), "I do not know this.", refusal)
        pattern, reply = self.random.choice(SMALL_TALK)
        return Turn("talk", self._ask(pattern), "I answer briefly.", reply)

    def _argument(self, name: str) -> str | int:
        random = self.random
        if name == "city":
            return random.choice(words.CITIES) if random.random() < 0.5 else invented_word(random).capitalize()
        if name == "path":
            folder = random.choice(["", "", "src/", "docs/", "/tmp/"])
            return folder + words.any_word(random) + random.choice([".txt", ".md", ".py", ".json"])
        return phrase(random, 3) if name == "query" else random.randrange(10 ** random.randint(1, 3))

    def _result(self, tool: Tool, arguments: Arguments) -> str:
        random = self.random
        if tool.name == "get_weather":
            return expand(random, "[sunny|cloudy|rainy|windy|cold|warm], {n} degrees", n=random.randrange(40))
        if tool.name == "get_time":
            return f"{random.randrange(24)}:{random.randrange(60):02}"
        return str(int(arguments["a"]) * int(arguments["b"])) if tool.name == "multiply" else phrase(random, 8)

    def tool_use(self, tool: Tool) -> list[Turn]:
        """The call, and the answer from its result."""
        arguments = self._draw(lambda: {name: self._argument(name) for name in tool.parameters})
        result = self._result(tool, arguments)
        question = self._ask(tool.question, **arguments)
        return [
            Turn("tool", question, f"I call {tool.name}.", "", Call(tool.name, arguments)),
            Turn("result", result, "I report the result.", tool.answer.format(result=result, **arguments)),
        ]

    def _related_pair(self) -> tuple[int, tuple[str, str]]:
        index = self.random.choices(range(len(RELATIONS)), weights=[3, 3, 3, 3, 1, 1])[0]
        return index, (self.random.choice(RELATIONS[index].subjects), self.random.choice(RELATIONS[index].values))

    def fact(self) -> tuple[str, Turn]:
        """A statement, and the turn that asks for it later."""
        index, pair = self._draw(self._related_pair)
        relation = RELATIONS[index]
        question = Turn("recall", relation.question.format(*pair), "I was told this.", relation.answer.format(*pair))
        return relation.statement.format(*pair), question

    def telling(self, statements: list[str]) -> Turn:
        prompt = expand(self.random, "[||Remember this: |Note: ]{facts}", facts=" ".join(statements))
        return Turn("talk", prompt, "I keep this in mind.", "Noted.")
