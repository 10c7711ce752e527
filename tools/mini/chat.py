"""Conversations, as requests and as prompt text. The evaluation checks the text against `tandem render`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

BOS = "<｜begin▁of▁sentence｜>"
EOS = "<｜end▁of▁sentence｜>"
USER = "<｜User｜>"
ASSISTANT = "<｜Assistant｜>"
THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"
DSML = "｜DSML｜"

TOOLS_HEAD = (
    "## Tools\n\n"
    "You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "
    '"<｜DSML｜tool_calls>" block like the following:\n\n'
    "<｜DSML｜tool_calls>\n"
    '<｜DSML｜invoke name="$TOOL_NAME">\n'
    '<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>\n'
    "...\n"
    "</｜DSML｜invoke>\n"
    '<｜DSML｜invoke name="$TOOL_NAME2">\n'
    "...\n"
    "</｜DSML｜invoke>\n"
    "</｜DSML｜tool_calls>\n\n"
    'String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, '
    'arrays, objects), pass the value in JSON format and set `string="false"`.\n\n'
    "If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside "
    "<think>...</think> BEFORE any tool calls or final response.\n\n"
    "Otherwise, output directly after </think> with tool calls or final response.\n\n"
    "### Available Tool Schemas\n\n"
)
TOOLS_TAIL = "\n\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n"

Json = dict[str, object]
Arguments = dict[str, str | int]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Arguments

    def markup(self) -> str:
        parameters = "\n".join(
            f'<{DSML}parameter name="{name}" string="{json.dumps(isinstance(value, str))}">{value}</{DSML}parameter>'
            for name, value in self.arguments.items()
        )
        invoke = f'<{DSML}invoke name="{self.name}">\n{parameters}\n</{DSML}invoke>'
        return f"\n\n<{DSML}tool_calls>\n{invoke}\n</{DSML}tool_calls>"


@dataclass(frozen=True)
class Turn:
    """A user's message, or a tool's result if the kind is "result", and the assistant's reply."""

    kind: str
    prompt: str
    reasoning: str
    content: str
    call: Call | None = None

    def answer(self) -> str:
        return self.content + (self.call.markup() if self.call else "")

    def prompt_text(self) -> str:
        return f"<tool_result>{self.prompt}</tool_result>" if self.kind == "result" else self.prompt

    def messages(self) -> tuple[Json, Json]:
        sender: Json = {"role": "tool", "tool_call_id": "call"} if self.kind == "result" else {"role": "user"}
        reply: Json = {"role": "assistant", "content": self.content, "reasoning_content": self.reasoning}
        if self.call:
            function = {"name": self.call.name, "arguments": json.dumps(self.call.arguments)}
            reply["tool_calls"] = [{"id": "call", "type": "function", "function": function}]
        return sender | {"content": self.prompt}, reply


@dataclass
class Conversation:
    thinking: bool
    system: str = ""
    tools: list[Json] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)

    def pieces(self) -> Iterator[tuple[str, str | None]]:
        """The text, cut at control tokens, with the turn's kind beside each piece that the model writes."""
        schemas = "\n".join(json.dumps(tool) for tool in self.tools)
        yield BOS + self.system + (f"\n\n{TOOLS_HEAD}{schemas}{TOOLS_TAIL}" if self.tools else ""), None
        for turn in self.turns:
            reasons = self.thinking and (bool(self.tools) or turn is self.turns[-1])
            yield USER + turn.prompt_text() + ASSISTANT + (THINK_OPEN if reasons else THINK_CLOSE), None
            yield (turn.reasoning + THINK_CLOSE if reasons else "") + turn.answer() + EOS, turn.kind

    def prompt(self) -> str:
        """The text before the last reply."""
        return "".join(text for text, _ in list(self.pieces())[:-1])

    def request(self) -> Json:
        """The Chat Completions request for the last reply."""
        system: list[Json] = [{"role": "system", "content": self.system}] if self.system else []
        messages = system + [message for turn in self.turns for message in turn.messages()][:-1]
        request: Json = {"messages": messages, "reasoning_effort": "low" if self.thinking else "none"}
        if self.tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in self.tools]
        return request
