import json

import pytest

from tests.support.agent_logs import TIME, import_leniently, imported, otel_export, otel_span, otel_tool, otel_turn

TURN = otel_turn("t1", 0, "Fix the total")
REPLACE = {"path": "app.py", "old_str": "1", "new_str": "2"}
TOOL = {"gen_ai.tool.name": "edit", "gen_ai.tool.call.id": "c1"}


def test_spans_are_read_in_the_order_they_started_and_once_each():
    second, first = otel_export(otel_tool("c2", "t1", 2, "b")), otel_export(otel_tool("c1", "t1", 1, "a"))
    prompt, *_ = (log := imported(second, first, second, otel_export(TURN))).records
    assert (prompt.text, prompt.timestamp, prompt.run) == ("Fix the total", TIME, ("otel:c1", "c1"))
    assert [(call.tool_call_id, call.transcript_event_index) for call in log.calls] == [("c1", 1), ("c2", 3)]


@pytest.mark.parametrize("key", ["gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "gen_ai.tool.args"])
@pytest.mark.parametrize("arguments", [REPLACE, json.dumps(REPLACE)])
def test_arguments_are_found_under_each_key_as_text_or_as_a_structure(key, arguments):
    tool = otel_span("s1", "t1", 1, "execute_tool", TOOL | {key: arguments})
    assert imported(otel_export(tool, TURN)).edits == [("c1", "app.py", "1", "2")]


def test_arguments_are_taken_from_the_models_reply_when_the_span_has_none():
    parts = [{"type": "text", "content": "On it."}, {"type": "tool_call", "id": "c1", "arguments": REPLACE}]
    chat = otel_span("s0", "t1", 1, "chat", {"gen_ai.output.messages": json.dumps([{"parts": parts}])})
    log = imported(otel_export(otel_span("s1", "t1", 2, "execute_tool", TOOL), chat, TURN))
    assert (log.said[1], log.edits) == (("assistant", "On it."), [("c1", "app.py", "1", "2")])


def test_a_span_with_an_error_status_has_no_atoms():
    [call] = imported(otel_export(otel_tool("c1", "t1", 1, "a", status={"code": 2}), TURN)).calls
    assert (call.failed, call.atom_ids) == (True, ())


def test_a_capture_without_content_gives_turns_and_calls_but_no_atoms():
    turn = otel_span("t1", "", 0, "invoke_agent", {}, events=[{"name": "github.copilot.user.message"}])
    log = imported(otel_export(otel_span("s1", "t1", 1, "execute_tool", TOOL)), otel_export(turn))
    assert (log.said, [call.atom_ids for call in log.calls]) == ([("user", "")], [()])


def test_a_nested_agent_has_its_own_run_and_its_brief_is_not_a_persons():
    log = imported(otel_export(otel_tool("c1", "t2", 2, "a"), otel_turn("t2", 1, "Round it", "t1")), otel_export(TURN))
    assert log.said == [("system", "Round it"), ("user", "Fix the total")]
    assert log.calls[0].agent_run_id == "c1/agent"


def test_a_span_that_comes_after_its_parent_is_not_lost():
    assert len(imported(otel_export(TURN), otel_export(otel_tool("c1", "t1", 1, "a"))).atoms) == 1


def test_edits_of_a_turn_that_has_not_closed_are_reported():
    log = import_leniently([otel_export(otel_tool("c1", "t1", 1, "a"))])
    assert log.records == []
    assert "left out until the span that closes their turn" in log.problems[0].message
