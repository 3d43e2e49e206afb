"""What the importers share: details, MCP tools, observed changes, and failures that a status hides."""

import pytest

from sealstream.model.entry import Todo, Tokens
from sealstream.transcripts.goal_hints import goal_hint
from sealstream.transcripts.spelling import relative_path, repository_name
from tests.support import agent_logs as logs
from tests.support.claude_log import assistant, call, calls, edited, imported, line, result, user


def answer(call_id, text, **fields):
    return line("user", [{"type": "tool_result", "tool_use_id": call_id, "content": text}], **fields)


def test_an_edit_carries_its_context_and_says_whose_file_it_is():
    lines = edited("e1", path="/home/dev/.claude/plans/a.md")
    lines[0] |= {"gitBranch": "main", "version": "2.1.0"}
    (entry,) = calls(imported([user("Plan it"), *lines]))
    details = entry.details
    assert (details.reader, details.masking, details.agent_version) == ("claude-code/3", 2, "2.1.0")
    assert (details.repository, details.branch) == ("repo", "main")
    assert [(change.kind, change.is_agents_own) for change in details.changes] == [("modified", True)]


def test_a_replys_tokens_count_once():
    lines = [assistant("One"), assistant("Two"), assistant("Three")]
    for reply, written in zip(lines, (5, 5, 9), strict=True):
        reply["message"] |= {"id": "m1", "usage": {"input_tokens": 3, "output_tokens": written}}
    spent = [entry.details.tokens for entry in imported(lines) if entry.details]
    assert spent == [Tokens(3, 5), None, Tokens(0, 4)]


def test_an_update_of_a_task_gives_its_text():
    created = [call("c1", "TaskCreate", {"subject": "Add a lock"}), answer("c1", "Task #7 created successfully")]
    updated = [call("c2", "TaskUpdate", {"taskId": "7", "status": "completed"}), result("c2")]
    todos = [entry.details.todos for entry in calls(imported(created + updated))]
    assert todos == [(Todo("Add a lock", "pending"),), (Todo("Add a lock", "completed"),)]


@pytest.mark.parametrize(
    ("remote", "directory", "name"),
    [
        ("https://me:secret@github.com/a/b.git", "/x", "github.com/a/b"),
        ("git@github.com:a/b.git", None, "github.com/a/b"),
        ("ssh://git@host:2222/a/b", None, "host/a/b"),
        (None, "/home/dev/ferry/.claude/worktrees/winter/src", "ferry"),
        (None, "C:\\Users\\dev\\ledger\\", "ledger"),
    ],
)
def test_a_repository_has_one_name(remote, directory, name):
    assert repository_name(remote, directory) == name


@pytest.mark.parametrize(
    ("path", "directory"),
    [
        ("/mnt/c/Dev/app/a.py", "C:\\dev\\app"),
        ("C:\\dev\\app\\a.py", "/c/dev/app"),
        ("\\\\?\\C:\\dev\\app\\a.py", "C:\\dev\\app"),
        (".claude/worktrees/w/a.py", "/app"),
        ("/app/a.py", "/app/.claude/worktrees/w"),
    ],
)
def test_a_file_has_one_path(path, directory):
    assert relative_path(path, directory, directory) == "a.py"


@pytest.mark.parametrize(
    ("request_", "hint"),
    [
        *((command, None) for command in ("/model opus", "/model opus high", "/plugin install a@b", "/insights")),
        *((f"{tag}Add a lock", "Add a lock") for tag in ("<task>\n", "<gsd:plan>\n", "<!-- x -->\n", "<phase_goal>")),
        *((text, text) for text in ("<div> is too wide", "/settings is too slow")),
    ],
)
def test_commands_and_tags_are_no_goal(request_, hint):
    assert goal_hint(request_) == hint


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("mcp__fs__move_file", {"source": "a", "destination": "b"}, ["a", "b"]),
        ("mcp__serena__replace_content", {"relative_path": "a", "needle": "x", "repl": "y"}, ["a"]),
        ("mcp__fs__remove_file", {"path": "a"}, ["a"]),
        ("mcp__fs__write_files", {"files": [{"file": name, "content": "x"} for name in "ab"]}, ["a", "b"]),
        ("CallMcpTool", {"toolName": "write_file", "arguments": {"filepath": "a", "content": "x"}}, ["a"]),
        ("mcp__bus__dispatch", {"path": "a", "body": "x"}, []),
        ("mcp_editor_read_file", {"path": "a", "text": "x"}, []),
        ("mcp__editor__read_file", {"path": "a", "text": "x"}, []),
        ("mcp__github__create_or_update_file", {"owner": "o", "repo": "r", "path": "a", "content": "x"}, []),
    ],
)
def test_mcp_tools_edit_local_files(tool, arguments, paths):
    (entry,) = calls(imported([call("c", tool, arguments), result("c")]))
    assert list(entry.paths if entry.atom_ids else ()) == paths


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("npx prettier --write .", ["a.py", "b.py"]),
        ("git pull && sed -i s/x/y/ a.py", ["a.py"]),
        ("echo y >> a.py", ["a.py"]),
        ("git checkout -b fix && python fix.py", ["a.py", "b.py"]),
        ("git stash pop && pytest | tail", []),
        ("bash -c 'git pull'", []),
        ("git diff a.py > /tmp/d.patch; find . -iname b.py | xargs wc -l", []),
        ("npm ls; docker ps; node -v; ruff check a.py; npx prettier --check .", []),
    ],
)
def test_a_command_gets_only_its_own_share_of_what_changed(command, paths):
    files = [{"filePath": f"/repo/{name}", "hunks": [{"lines": ["-x", "+y"]}]} for name in ("a.py", "b.py", "c.log")]
    lines = [call("c", "Bash", {"command": command}), answer("c", "", toolUseResult={"bashEditDiff": {"files": files}})]
    assert list(calls(imported(lines))[0].paths) == paths


def test_a_history_that_gemini_writes_again_counts_once_and_a_prompt_typed_twice_counts_twice():
    def exchange(number, reply, **fields):
        return [
            logs.gemini_message(f"u{number}", "user", [{"text": "Add a lock"}]),
            logs.gemini_message(f"g{number}", "gemini", reply, **fields),
        ]

    copy = exchange(2, [{"text": "Done"}])
    first, again = exchange(1, "Done", model="pro"), exchange(3, "Done", model="pro")
    log = logs.imported(logs.gemini_header(), *first, *copy, {"$set": {"messages": copy}}, *again)
    assert log.said == [("user", "Add a lock"), ("assistant", "Done")] * 2


@pytest.mark.parametrize(
    ("output", "atoms"),
    [
        ("Exit code 1\nboom\n\n[error] tool reported failure", 1),
        ("Process exited with code 2\nOutput:\n", 1),
        ("<tool_use_error>Blocked</tool_use_error>", 0),
    ],
)
def test_an_atif_command_that_ran_and_failed_keeps_what_it_wrote(output, atoms):
    step = logs.atif_step("c", "Bash", {"command": "echo x > a.py && python a.py"}, output)
    (entry,) = logs.imported(logs.atif_trajectory(step)).calls
    assert (entry.failed, len(entry.atom_ids)) == (True, atoms)


def test_an_acp_call_counts_once_it_has_ended():
    diff = {"type": "diff", "path": "a.py", "old_text": "x", "new_text": "y"}
    states = [("c1", "in_progress"), ("c1", "completed"), ("c1", "completed"), ("c2", "failed")]
    events = [
        logs.v1_event("ACPToolCallEvent", "agent", tool_call_id=name, status=status, tool_kind="edit", content=[diff])
        for name, status in states
    ]
    assert logs.imported(logs.v1_prompt("Fix it"), *events).edits == [("c1", "a.py", "x", "y")]


@pytest.mark.parametrize(
    ("output", "atoms"),
    [
        ("The last command <command>x</command> timed out and has been killed.", 1),
        ("<exception>Command 'x' timed out after 30 seconds</exception>\n<returncode>-1</returncode>", 1),
        ("<exception>action was not executed</exception>\n<returncode>-1</returncode>", 0),
    ],
)
def test_a_mini_swe_agent_command_that_timed_out_keeps_what_it_wrote(output, atoms):
    reply, _ = logs.mini_exchange("echo x > a.py && python a.py")
    (entry,) = logs.imported(logs.mini_trajectory(reply, {"role": "user", "content": output})).calls
    assert (entry.failed, len(entry.atom_ids)) == (True, atoms)
