import json

import pytest

from sealstream.model.atom import apply_ops
from sealstream.transcripts.records import read_records
from tests.support.agent_logs import HEREDOC, LOGS, imported, v0_prompt, v0_tool, v1_event, v1_prompt, v1_tool

REPLACE = {"command": "str_replace", "path": "app.py", "old_str": "1", "new_str": "2", "content": ""}
PROMPT = v0_prompt("Fix the total")


def test_a_failed_edit_has_no_atoms_and_a_reused_id_is_told_apart():
    failed = v0_tool(1, "edit", REPLACE, "ERROR:\nNo replacement was performed", old_content="1", new_content="2")
    done = v0_tool(3, "edit", REPLACE, "The file has been edited.", old_content="1", new_content="2")
    assert imported(PROMPT, *failed, *done).edits == [("toolu_01#2", "app.py", "1", "2")]


def test_an_early_edit_takes_its_text_from_the_observation():
    extras = {"old_content": "a\nx = 1\n", "new_content": "a\nx = 2\n", "formatted_output_and_error": "Edited."}
    [atom] = imported(PROMPT, *v0_tool(1, "edit", {"path": "app.py", "content": ""}, **extras)).atoms
    assert apply_ops(atom.ops, b"a\nx = 1\n") == b"a\nx = 2\n"


def test_bookkeeping_is_no_event_and_a_recall_is_no_person():
    recall = {"id": 1, "source": "user", "action": "recall", "args": {"query": "Fix the total"}}
    null = {"id": 2, "source": "user", "observation": "null", "cause": 0, "extras": {}}
    log = imported(PROMPT, recall, null, *v0_tool(30, "edit", REPLACE))
    assert (log.said, log.calls[0].transcript_event_index) == ([("user", "Fix the total")], 1)
    assert log.records[0].timestamp == "2026-03-01T09:30:00.5Z"


def test_each_line_of_an_evaluation_is_a_run_even_of_the_same_task():
    lines = [
        {"instance_id": "shop-7", "history": [v0_prompt("Fix it", time), *v0_tool(1, "edit", REPLACE)]}
        for time in ("2026-03-01T09:00:00", "2026-03-01T10:00:00")
    ]
    log = imported({"instance_id": "shop-6", "history": None}, *lines)
    assert len({atom.provenance.run for atom in log.atoms}) == 2


def test_an_export_is_named_by_its_conversation():
    log = imported({"conversation": {"conversation_id": "c9"}, "events": LOGS["openhands v0"]})
    assert {call.run for call in log.calls} == {("openhands:c9", "c9")}


def test_v1_atoms_apply_to_the_earlier_file_and_a_view_is_no_edit():
    view = v1_tool("c1", "file_editor", {"command": "view", "path": "app.py"})
    insert = {"command": "insert", "path": "app.py", "insert_line": 1, "new_str": "b"}
    [atom] = imported(*view, *v1_tool("c2", "file_editor", insert, old_content="a\nc\n", new_content="a\nb\nc\n")).atoms
    assert apply_ops(atom.ops, b"a\nc\n") == b"a\nb\nc\n"


@pytest.mark.parametrize(
    "events",
    [
        v1_tool("c1", "file_editor", REPLACE, is_error=True),
        v1_tool("c1", "terminal", {"command": HEREDOC}, exit_code=1),
        [v1_tool("c1", "file_editor", REPLACE)[0], v1_event("UserRejectObservation", "environment", tool_call_id="c1")],
    ],
)
def test_a_v1_call_that_failed_has_no_atoms(events):
    assert [(call.failed, call.atom_ids) for call in imported(*events).calls] == [(True, ())]


def test_a_v1_message_sent_while_a_tool_runs_loses_no_edit():
    action, observation = v1_tool("c1", "file_editor", REPLACE)
    log = imported(v1_prompt("Fix it", sender="lead"), action, v1_prompt("Use cents"), observation)
    assert (log.said, len(log.atoms)) == ([("system", "Fix it"), ("user", "Use cents")], 1)


def test_a_v1_folder_with_one_event_a_file_is_one_run(tmp_path):
    for number, event in enumerate(LOGS["openhands v1"]):
        (tmp_path / f"event-{number:05}-0f1e2d3c.json").write_text(json.dumps(event))
    records = [located.record for located in read_records(tmp_path, end_runs=False)]
    assert records == imported(*LOGS["openhands v1"]).records


def test_lists_of_events_joined_in_one_file_stay_apart():
    logs = [[v0_prompt("Fix it", f"2026-03-01T{hour}:00:00"), *v0_tool(1, "edit", REPLACE)] for hour in (10, 11)]
    assert imported(*logs[0], *logs[1]).atoms == imported(*logs[0]).atoms + imported(*logs[1]).atoms
