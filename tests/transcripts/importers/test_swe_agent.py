import json

import pytest

from sealstream.model.atom import apply_ops
from tests.support.agent_logs import HEREDOC, imported, swe_step, swe_trajectory, swe_window

OPEN = swe_step("open app.py", swe_window("a", "b", "a"))
SYNTAX_ERROR = "Your proposed edit has introduced new syntax error(s).\n"


@pytest.mark.parametrize(
    ("action", "after"),
    [
        ("edit 3:3\nc\nd\nend_of_edit\n", "a\nb\nc\nd\n"),
        ("edit 'b' 'it'\"'\"'s' False", "a\nit's\na\n"),
        ("edit a c True", "c\nb\nc\n"),
        ("insert 'c\nd'", "a\nb\na\nc\nd\n"),
    ],
)
def test_atoms_apply_to_a_file_that_the_window_showed_whole(action, after):
    [atom] = imported(swe_trajectory(OPEN, swe_step(action, swe_window("?")))).atoms
    assert apply_ops(atom.ops, b"a\nb\na\n") == after.encode()


def test_a_line_edit_deletes_what_the_window_showed_and_not_what_a_refused_edit_would_have_made():
    log = imported(
        swe_trajectory(
            swe_step("open app.py 40", swe_window("a", "b", first=40, total=90)),
            swe_step("edit 41:41\n(\nend_of_edit", SYNTAX_ERROR + swe_window("a", "(", first=40, total=90)),
            swe_step("edit 41:41\nc\nend_of_edit", swe_window("a", "c", first=40, total=90)),
        )
    )
    assert log.edits == [("step-3", "app.py", "b\n", "c\n")]


def test_create_names_its_own_file_when_the_state_is_text_from_before_the_step():
    step = swe_step("create new.py\n", swe_window(""))
    step["state"] = json.dumps(step["state"])
    assert imported(swe_trajectory(step)).edits == [("step-1", "new.py", "", "\n")]


def test_the_editor_tool_and_the_shell_make_edits_too():
    replace = "str_replace_editor str_replace /repo/a.py --old_str '--new_str' --new_str '--path'"
    log = imported(
        swe_trajectory(
            swe_step("str_replace_editor view /repo/a.py", "Here's the result"),
            swe_step(replace, "No replacement was performed"),
            swe_step(replace, "The file /repo/a.py has been edited."),
            swe_step(HEREDOC, ""),
        )
    )
    assert log.edits == [("step-3", "a.py", "--new_str", "--path"), ("step-4", "check.py", "", "print(1)\n")]


def test_the_task_is_the_issue_and_not_the_demonstration():
    assert imported(swe_trajectory(OPEN)).said[0] == ("user", "Fix the total")


def test_calls_that_share_an_id_are_told_apart():
    reply = {"role": "assistant", "tool_calls": [{"id": "call_a"}]}
    log = imported(swe_trajectory(OPEN, OPEN, OPEN, history=[reply, reply]))
    assert [call.tool_call_id for call in log.calls] == ["call_a", "call_a#2", "step-3"]


def test_a_longer_copy_keeps_its_run_and_another_attempt_gets_a_new_one():
    short, longer = imported(swe_trajectory(OPEN)), imported(swe_trajectory(OPEN, swe_step(HEREDOC, "")))
    other = imported(swe_trajectory(OPEN | {"execution_time": 0.25}))
    assert longer.records[: len(short.records)] == short.records
    assert other.calls[0].run != short.calls[0].run
