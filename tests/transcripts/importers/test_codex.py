import json

import pytest

from tests.support.agent_logs import (
    HEREDOC,
    PATCH,
    PATCH_APPLIED,
    codex_line,
    codex_message,
    codex_meta,
    codex_patch_end,
    codex_prompt,
    codex_tool,
    import_leniently,
    imported,
)

PATCHED = ("app.py", "x = 1\n", "x = 2\n")
SCRIPT = f"const patch = {json.dumps(PATCH)};\nawait tools.apply_patch(patch);"
SCRIPT_END = codex_patch_end("exec-9", {"/repo/app.py": {"type": "update", "unified_diff": "@@\n-x = 1\n+x = 2\n"}})


@pytest.mark.parametrize(
    "output",
    [
        json.dumps({"output": PATCH_APPLIED, "metadata": {"exit_code": 0}}),
        f"Exit code: 0\nOutput:\n{PATCH_APPLIED}",
        [{"type": "input_text", "text": PATCH_APPLIED}],
    ],
)
def test_a_patch_counts_in_every_shape_of_output(output):
    assert imported(codex_meta(), *codex_tool("c1", "apply_patch", PATCH, output)).edits == [("c1", *PATCHED)]


def test_a_failed_patch_has_no_atoms_though_its_status_is_completed():
    log = imported(codex_meta(), *codex_tool("c1", "apply_patch", PATCH, "apply_patch verification failed: no"))
    assert [(call.failed, call.atom_ids, call.paths) for call in log.calls] == [(True, (), ("app.py",))]


def test_the_report_of_a_patch_gives_deleted_text_and_moves():
    moved = {"type": "update", "unified_diff": "@@\n-a\n+b\n\n\nMoved to: /repo/c", "move_path": "/repo/c"}
    end = codex_patch_end("c1", {"/repo/b": moved, "/repo/a": {"type": "delete", "content": "old\n"}})
    log = imported(codex_meta(), *codex_tool("c1", "apply_patch", PATCH, PATCH_APPLIED, end))
    assert log.edits == [("c1", "a", "old\n", ""), ("c1", "b", "", ""), ("c1", "c", "a\n", "b\n")]


@pytest.mark.parametrize("report", [[SCRIPT_END], []])
def test_a_patch_in_a_script_belongs_to_the_scripts_call(report):
    log = imported(codex_meta(), *codex_tool("c1", "exec", SCRIPT, "Script completed", *report))
    assert log.edits == [("c1", *PATCHED)]


def test_a_failed_script_has_no_atoms():
    assert imported(codex_meta(), *codex_tool("c1", "exec", SCRIPT, "Script failed")).edits == []


def test_a_slow_scripts_patch_counts_once():
    started = codex_tool("c1", "exec", SCRIPT, "Script running with cell ID 9")
    waited = codex_tool("c2", "wait", {"cell_id": "9"}, "Script completed", SCRIPT_END)
    assert imported(codex_meta(), *started, *waited).edits == [("c2", *PATCHED)]


def test_a_commit_in_a_script_leads_the_calls_text():
    script = 'await tools.exec_command({"cmd":"git add . && git commit -m \\"Fix the total\\""})'
    [call] = imported(codex_meta(), *codex_tool("c1", "exec", script, "Script completed")).calls
    assert call.text.startswith('git commit -m "Fix the total"')


@pytest.mark.parametrize(
    ("output", "failed", "atoms"),
    [
        ("Process exited with code 0\nOutput:\nProcess exited with code 1", False, 1),
        ("Process exited with code 1\nOutput:\n", True, 1),
        ("Process running with session ID 4\nOutput:\n", False, 1),
        ("exec_command failed: rejected by user", True, 0),
    ],
)
def test_a_commands_outcome_is_read_from_the_head_of_its_output(output, failed, atoms):
    arguments = {"cmd": f"{HEREDOC}\npython check.py", "workdir": "/repo/tests"}
    [call] = imported(codex_meta(), *codex_tool("c1", "exec_command", arguments, output)).calls
    assert (call.failed, len(call.atom_ids), call.paths) == (failed, atoms, ("tests/check.py",))


@pytest.mark.parametrize("command", [["apply_patch", PATCH], ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]])
def test_a_patch_through_the_shell_counts(command):
    output = json.dumps({"output": PATCH_APPLIED, "metadata": {"exit_code": 0}})
    assert imported(codex_meta(), *codex_tool("c1", "shell", {"command": command}, output)).edits == [("c1", *PATCHED)]


def test_each_message_counts_once_and_only_a_persons_is_the_users():
    typed = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nFix the total\n"
    log = imported(
        codex_meta(),
        codex_message("developer", "Rules."),
        codex_message("user", "<environment_context>"),
        codex_message("user", typed),
        codex_prompt(typed, local_images=["a.png"]),
        codex_line("event_msg", type="agent_message", message="On it."),
        codex_message("assistant", "On it."),
        codex_line("compacted", replacement_history=[codex_message("user", typed)["payload"]]),
    )
    assert log.said == [
        ("system", "<environment_context>"),
        ("user", "Fix the total"),
        ("assistant", "On it."),
        ("system", "The conversation was compacted."),
    ]
    assert log.records[1].attachments == ("image/*",)


def test_a_forked_sub_agent_has_its_own_run_and_none_of_its_parents_history():
    parent, child = "019d0000-1000-7000-8000-000000000000", "019d0000-5000-7000-8000-000000000000"
    log = imported(
        codex_meta(child, session_id=parent, forked_from_id=parent, source={"subagent": "review"}),
        codex_meta(parent),
        codex_line("event_msg", type="task_started", turn_id="019d0000-2000-7000"),
        codex_prompt("Fix the total"),
        *codex_tool("c1", "apply_patch", PATCH, PATCH_APPLIED),
        codex_line("event_msg", type="task_started", turn_id="019d0000-5000-7fff"),
        codex_prompt("Review the rounding"),
        *codex_tool("c2", "apply_patch", PATCH, PATCH_APPLIED),
    )
    assert log.said == [("system", "Review the rounding")]
    [call] = log.calls
    assert (call.agent_run_id, call.tool_call_id, call.goal_description) == (child, "c2", "Review the rounding")


def test_a_damaged_line_is_reported_and_the_rest_is_read():
    log = import_leniently([codex_meta(), codex_prompt(7), *codex_tool("c1", "apply_patch", PATCH, PATCH_APPLIED)])
    assert [problem.place for problem in log.problems] == ["log:2"]
    assert log.edits == [("c1", *PATCHED)]


def test_rollouts_joined_in_one_file_stay_apart():
    logs = [[codex_meta(run), *codex_tool("c1", "apply_patch", PATCH, PATCH_APPLIED)] for run in ("one", "two")]
    assert imported(*logs[0], *logs[1]).atoms == imported(*logs[0]).atoms + imported(*logs[1]).atoms
