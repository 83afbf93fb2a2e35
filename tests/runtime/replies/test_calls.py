"""What a reply's calls come to, however the model wrote them and the server passed them on."""

import json
import random

import pytest

from driftlab.eventlog.messages import Message, Reply, Tool, ToolCall
from driftlab.eventlog.records import Action
from driftlab.runtime.replies.arguments import fault_of, object_schema
from driftlab.runtime.replies.calls import CallReader, as_logged

STOP = object_schema({"town": {"type": "string"}, "nights": {"type": "integer"}}, ["nights"])
PROPERTIES = {
    "to": {"type": "string"},
    "seats": {"type": "integer"},
    "stops": {"type": "array", "items": STOP},
    "by": {"type": "string", "enum": ["rail", "sea"]},
    "pets": {"type": "boolean"},
    "note": {"anyOf": [{"type": "string"}, {"type": "number"}]},
}
TOOLS = (Tool("book", object_schema(PROPERTIES, list(PROPERTIES)[1:])), Tool("wait", object_schema({})))
TRIP = {"to": "St. John's", "seats": 2}
ARGS = json.dumps(TRIP)
CALL = f'{{"name": "book", "arguments": {ARGS}}}'


def read(text="", *calls, finish="stop", reasoning="", native=True, strict=False):
    made = tuple(ToolCall("id", *call) for call in calls)
    reply = Reply(Message("assistant", text, made, reasoning=reasoning), finish)
    return CallReader(native, strict).read(reply, TOOLS)


def tags(template):
    return "".join(template.format(*pair) for pair in TRIP.items())


NOTATIONS = [
    CALL,
    f"Here goes.\n```json\n{CALL}\n```",
    f"<tool_call>\n{CALL}\n</tool_call>" * 2,
    f"<tool_call>{ {'name': 'book', 'arguments': TRIP} }</tool_call>",
    f'<|python_tag|>{{"type": "function", "name": "book", "parameters": {ARGS}}}<|eom_id|>',
    f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "book", "parameters": {ARGS}}}]<|END_ACTION|>',
    json.dumps({"tool_calls": [{"type": "function", "function": {"name": "book", "arguments": ARGS}}]}),
    json.dumps({"tool": "book", **TRIP}),
    f'<|tools_prefix|>[{{"book": {ARGS}}}]<|tools_suffix|>',
    f"[TOOL_CALLS][{CALL}]",
    f"[TOOL_CALLS]book[ARGS]{ARGS}",
    f"[TOOL_CALLS]book[CALL_ID]a1b2c3d4e[ARGS]{ARGS}",
    f"book{ARGS}",
    f"<function=book>{ARGS}</function>",
    f">>>book\n{ARGS}",
    f"Action: book\nAction Input: {ARGS}",
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>book\n```json\n{ARGS}\n```<｜tool▁call▁end｜>",
    f"<｜tool▁call▁begin｜>book<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>",
    f"<|tool_call_begin|>functions.book:0<|tool_call_argument_begin|>{ARGS}<|tool_call_end|>",
    "<|channel|>analysis<|message|>Or\nwait()<|end|><|start|>assistant<|channel|>commentary"
    f" to=functions.book <|constrain|>json<|message|>{ARGS}<|call|>",
    f"assistantcommentary to=functions.book json{ARGS}",
    f"<tool_call><name>book</name><arguments>{ARGS}</arguments></tool_call>",
    '<|tool_call>call:book{to:<|"|>St. John\'s<|"|>,seats:2}<tool_call|>',
    "<start_function_call>call:book{to:<escape>St. John's<escape>,seats:2}<end_function_call>",
    "<tool_call>\n<function=book>\n"
    + tags("<parameter={}>\n{}\n</parameter>\n")
    + "</function>\n</tool_call>",
    "<tool_call>book\n" + tags("<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>\n") + "</tool_call>",
    '<minimax:tool_call><invoke name="book">' + tags('<parameter name="{}">{}</parameter>') + "</invoke>",
    '<｜DSML｜invoke name="book">\n'
    + tags('<｜DSML｜parameter name="{}" string="true">{}</｜DSML｜parameter>\n')
    + "</｜DSML｜invoke>",
    "<book>" + tags("<{0}>{1}</{0}>") + "</book>",
    '<|tool_call_start|>[book(to="St. John\'s", seats=2)]<|tool_call_end|>',
    "```tool_code\nprint(default_api.book(to='St. John\\'s', seats=2))\n```",
    f"<think>Or\nwait()</think>{CALL}",
    f"<thought>Or\nwait()</thought>{CALL}",
    f"<think>So: <tool_call>{CALL}</tool_call></think>",
    f"<|tool_call|>[{CALL}]",
    f"<function=book={ARGS}</function>",
    f"functools[{CALL}]",
    f"<|action_start|><|plugin|>\n{CALL}<|action_end|>",
    f"Booking.<|message_sep|>\n\nfunction call<|role_sep|>\n{CALL}",
    f'<|content_invoke_tool_json|>{{"name": "book", "args": {ARGS}}}<|end_message|>',
    f"<longcat_think>Or\nwait()</longcat_think><longcat_tool_call>{CALL}</longcat_tool_call>",
    "<|think|>Or\nwait()<|end|><|tool_call:begin|>k3j4h5g6f7<|tool_call:name|>book"
    f"<|tool_call:args|>{ARGS}<|tool_call:end|>",
    "<|plamo:begin_tool_name:plamo|>book<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|>"
    f"<|plamo:constrain|>json<|plamo:msg|>{ARGS}<|plamo:end_tool_arguments:plamo|>",
    f"I will book it.book{ARGS}",
    '<function_calls>\nbook(to="St. John\'s", seats=2)\n</function_calls>',
    '<|tool_call>call:travel:book{to:<|"|>St. John\'s<|"|>,seats:2}<tool_call|>',
    '<｜tool_sep｜><steptml:invoke name="book">'
    + tags('<steptml:parameter name="{}">{}</steptml:parameter>')
    + "</steptml:invoke>",
    '<function name="book">' + tags('<param name="{}"><![CDATA[{}]]></param>') + "</function>",
    '<｜｜DSML｜｜invoke name="book">'
    + tags('<｜｜DSML｜｜parameter name="{}">{}</｜｜DSML｜｜parameter>')
    + "</｜｜DSML｜｜invoke>",
    "<think:opensource>Or\nwait()</think:opensource><tool_call:opensource>book<tool_sep:opensource>"
    + tags("<arg_key:opensource>{}</arg_key:opensource><arg_value:opensource>{}</arg_value:opensource>")
    + "</tool_call:opensource>",
    "<ifm|tool_call>book"
    + tags("<ifm|arg_key>{}</ifm|arg_key><ifm|arg_value>{}</ifm|arg_value>")
    + "</ifm|tool_call>",
    'Or\nwait()<|close|>think<|sep|><|open|>tools<|sep|><|open|>call tool="book" index="1"<|sep|>'
    + tags('<|open|>argument key="{}" type="string"<|sep|>{}<|close|>argument<|sep|>')
    + "<|close|>call<|sep|><|close|>tools<|sep|>",
    ('<tool_call><invoke name="book">' + tags("<{0}>{1}</{0}>") + "</invoke>").replace("<", "]<]minimax[>[<"),
    "<function=book>\n" + tags("<parameter={}>\n{}\n") + "</function>",
    "<function=book><parameter=to>St. John's<parameter=seats>2</parameter></function>",
    "<function=book><parameter=to>St. John's</to><parameter=seats>2</parameter></function>",
    "<function=book>" + tags("<parameter={}>{}</parameter1>") + "</function>",
]


@pytest.mark.parametrize("text", NOTATIONS)
def test_one_call_in_the_text_is_recovered_unless_reading_is_strict(text):
    assert read(text) == Action("book", TRIP, recovered=True)
    assert read(text, native=False).arguments == TRIP
    assert read(text, strict=True).fault.kind == "invalid"


@pytest.mark.parametrize(
    "text", ["[wait()]", "<tool_call>wait</tool_call>", "<function=wait>\n</function>", '{"name": "wait"}']
)
def test_a_call_without_arguments_is_recovered(text):
    assert read(text) == Action("wait", recovered=True)


@pytest.mark.parametrize(
    "text",
    [
        "I could call wait() now, or book.",
        "Well, wait() is one way.",
        "book",
        ARGS,
        CALL[:-2],
        CALL.replace("book", "fly"),
        "<function=book><parameter=to>Oslo</parameter><parameter=seats>2",
        "book(to=somewhere)",
        "There are two ways.\nwait() would lose the seats.",
        '{"name": "book", "arguments": {"to": "Oslo", "note": {"action": "wait"}',
        "<function=book><parameter=to>Oslo</parameter><parameter=to>Hull</parameter></function>",
        json.dumps({"name": "book", "description": "Book a trip.", "parameters": TOOLS[0].parameters}),
        f"<think>{CALL}</think>I give up.",
    ],
)
def test_text_with_no_whole_call_to_an_offered_tool_stays_text(text):
    action = read(text)
    assert (action.tool, action.fault.kind, action.text) == ("", "invalid", text.rpartition("</think>")[2])


def test_a_value_in_tags_may_hold_the_tag_that_ends_a_call():
    text = "<function=book><parameter=to>the </function> inn</parameter></function>"
    assert read(text).arguments == {"to": "the </function> inn"}


def test_a_call_that_was_abandoned_lends_nothing_to_the_next():
    text = "<function=book><parameter=to>Hull<function=book><parameter=seats>2</parameter></function>"
    assert read(text).arguments == {"seats": 2}


def test_two_different_calls_are_never_chosen_between():
    actions = [
        read(f"{CALL}\nwait()"),
        read('[book(to="Oslo"), wait()]'),
        read(CALL + CALL.replace("book", "fly")),
        read("", ("book", ARGS), ("book", '{"to": "Oslo"}')),
        read("", ("book", ARGS + '{"to": "Oslo"}')),
    ]
    assert all("It made 2 tool calls" in action.fault.message for action in actions)


def test_reasoning_is_searched_only_if_the_model_ended_with_nothing_else():
    assert read(reasoning=CALL) == Action("book", TRIP, recovered=True)
    assert read(f"<think>Perhaps {CALL} but", finish="length").fault.kind == "cut_off"
    assert read(CALL, finish="refused").fault.kind == "refused"
    assert read(CALL, ("wait", "")) == Action("wait")


def test_the_json_that_was_asked_for_is_not_counted_as_recovered():
    text = '<thought>As in {"tool": "<name>", "arguments": {...}}</thought>' + CALL.replace("name", "tool")
    assert read(text, native=False) == read(text, native=False, strict=True) == Action("book", TRIP)


@pytest.mark.parametrize(
    "calls",
    [
        [("book", ARGS), ("book", '{"seats": 2, "to": "St. John\'s"}')],
        [("book<|channel|>commentary", ARGS)],
        [("functions.book:0", ARGS)],
        [("bookbook", ARGS)],
        [(" Book\n", ARGS)],
        [("book", "{}" + ARGS)],
        [("book", ARGS + ARGS)],
        [("book", ARGS + "<|call|>")],
        [("book", str(TRIP))],
        [("book", f"[{ARGS}]")],
        [("book", f'{{"arguments": {ARGS}}}')],
        [("tool_call", CALL)],
    ],
)
def test_what_a_server_did_to_a_native_call_is_undone(calls):
    assert read("", *calls) == Action("book", TRIP)
    assert fault_of(read("", *calls, strict=True), TOOLS)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"seats": "2", "pets": "True", "by": " Rail"}, {"seats": 2, "pets": True, "by": "rail"}),
        ({"to": 1066, "note": "7"}, {"to": "1066", "note": "7"}),
        ({"to": "[1]", "by": None, "stops": "null"}, {"to": "[1]"}),
        ({"stops": '[{"town": "Hull", "nights": "3"}]'}, {"stops": [{"town": "Hull", "nights": 3}]}),
        ({"stops": ["{'town': 'Hull', 'nights': None}"]}, {"stops": [{"town": "Hull"}]}),
        ({"stops": {"town": "Hull"}}, {"stops": [{"town": "Hull"}]}),
        ({"seats": "None", "to": "<b>Oslo</b>"}, {"to": "<b>Oslo</b>"}),
        (
            {"stops": "<item><town>Hull</town><nights>3</nights></item> <item><town>7</town></item>"},
            {"stops": [{"town": "Hull", "nights": 3}, {"town": "7"}]},
        ),
    ],
)
def test_arguments_get_the_types_of_the_schema(given, meant):
    call = ("book", json.dumps({"to": "Oslo"} | given))
    assert read("", call) == Action("book", {"to": "Oslo"} | meant)
    assert read("", call, strict=True).arguments == {"to": "Oslo"} | given


@pytest.mark.parametrize(
    "given",
    [
        *({"seats": seats} for seats in ("2 or 3", "1,000", "1.000", "1_000", "0x10", "NaN", True)),
        *({"to": to} for to in (None, 1.234, ["Oslo", "Hull"])),
        {"pets": 1},
        {"stops": "Hull, Oslo"},
        {"stops": "<town>Hull</town><town>Oslo</town>"},
    ],
)
def test_a_value_without_one_reading_is_left_to_be_refused(given):
    action = read("", ("book", json.dumps(TRIP | given)))
    assert action.arguments == TRIP | given
    assert fault_of(action, TOOLS).kind == "invalid"


def test_any_text_gives_an_action_that_the_log_can_hold():
    rng = random.Random(0)
    odd = ['{"a":' * 3000, "\nbook(" * 3000, '{"to": "\\ud800", "seats": "1e999"}', '{"to": NaN}', "9" * 5000]
    for _ in range(1500):
        first, second = rng.choice(NOTATIONS), rng.choice(NOTATIONS)
        odd.append(first[: rng.randrange(len(first))] + second[rng.randrange(len(second)) :])
    for text in odd:
        for action in (read(text), read(text, native=False), read("", ("book", text))):
            assert as_logged(action).tool or action.fault


@pytest.mark.parametrize("mode", [{}, {"native": False}, {"native": False, "strict": True}])
@pytest.mark.parametrize(
    "text",
    [
        f"Should I call {CALL}? No: I know too little yet.",
        f"What about {CALL}?",
        f"```json\n{CALL}\n```\nThat would be a mistake.",
        f"<tool_call>{CALL}</tool_call> is what a hasty agent would write",
    ],
)
def test_a_call_that_the_model_goes_on_to_discuss_is_not_made(text, mode):
    action = read(text, **mode)
    assert (action.tool, action.text) == ("", text)
    assert action.fault.message.startswith("Text followed the call")


def test_nor_is_one_that_its_reasoning_rejects():
    assert read(reasoning=f"I could make {CALL} but I will not").fault.kind == "invalid"
