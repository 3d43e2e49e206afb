import pytest

from tests.support.agent_logs import HEREDOC, TIME, imported, mini_exchange, mini_trajectory

WRITTEN = ("check.py", "", "print(1)\n")


def test_output_is_not_a_person_but_an_interruption_is():
    interruption = {"role": "user", "content": "Interrupted by user: use cents"}
    reminder = {"role": "user", "content": "Please always provide EXACTLY ONE action."}
    log = imported(mini_trajectory(*mini_exchange("ls"), reminder, interruption))
    assert [text for role, text in log.said if role == "user"] == ["Fix the total", "use cents"]
    assert log.calls[0].timestamp == TIME


def test_a_command_that_failed_or_was_rejected_has_no_atoms():
    rejection = "Commands not executed. The user rejected your commands with the following message: no"
    rejected = [mini_exchange(HEREDOC)[0], {"role": "user", "content": rejection}]
    log = imported(mini_trajectory(*mini_exchange(HEREDOC, 1), *rejected, *mini_exchange(HEREDOC)))
    assert log.edits == [("bash#3", *WRITTEN)]
    assert ("user", "no") in log.said


def test_a_reply_with_two_blocks_runs_neither():
    assert imported(mini_trajectory(*mini_exchange(f"{HEREDOC}\n```\n```bash\nls"))).calls == []


def test_the_final_diff_adds_only_the_files_that_no_command_showed():
    diff = "".join(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n" for path in ("src/a.py", "src/b.py"))
    commands = [*mini_exchange("cd /testbed && sed -i s/a/b/ src/a.py"), *mini_exchange("python rewrite_b.py")]
    submit = mini_exchange("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")[0]
    log = imported(mini_trajectory(*commands, submit, submission=diff))
    assert log.edits == [("bash", "/testbed/src/a.py", "a", "b"), ("submission", "src/b.py", "a\n", "b\n")]
    assert not any(call.failed for call in log.calls)


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ({"role": "assistant", "content": "Next."}, {"role": "tool", "content": "{}"}),
        (
            {"object": "response", "output": [{"type": "message", "content": [{"text": "Next."}]}]},
            {"type": "function_call_output", "output": "{}"},
        ),
    ],
)
def test_version_2_is_read_whatever_the_models_api(reply, output):
    actions = [{"command": HEREDOC, "tool_call_id": call_id} for call_id in ("c1", "c2")]
    outputs = [output | {"extra": {"returncode": code}} for code in (0, -1)]
    log = imported(mini_trajectory(reply | {"extra": {"actions": actions}}, *outputs))
    assert (log.said[1], log.edits) == (("assistant", "Next."), [("c1", *WRITTEN)])


def test_two_runs_of_one_task_are_two_runs():
    first, second = (imported(mini_trajectory(*mini_exchange("ls", created=time))).calls[0] for time in (1, 2))
    assert first.agent_run_id.startswith("shop-7-")
    assert first.run != second.run


def test_lists_of_messages_joined_in_one_file_stay_apart():
    logs = [mini_trajectory(*mini_exchange(HEREDOC, created=second))["messages"] for second in (1, 2)]
    assert imported(*logs[0], *logs[1]).atoms == imported(*logs[0]).atoms + imported(*logs[1]).atoms
