import pytest

from sealstream.model.atom import Op, apply_ops
from tests.support.claude_log import (
    assistant,
    atoms,
    call,
    calls,
    edit,
    edited,
    imported,
    line,
    messages,
    read,
    result,
    save,
    user,
)

OPENING = [user("Add a cache"), assistant("On it.")]


def said(lines):
    return [(message.role, message.text) for message in messages(imported([*OPENING, *lines]))[len(OPENING) :]]


def edit_ids(records):
    return [entry.tool_call_id for entry in calls(records) if entry.atom_ids]


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation} | ({"content": content} if content else {})


def progress(inner, **data):
    message = {key: inner[key] for key in ("type", "message", "timestamp")}
    data = {"type": "agent_progress", "agentId": "a1", "message": message} | data
    return {"type": "progress", "sessionId": "s", "cwd": "/repo", "data": data}


def outcome(**fields):
    return {"toolUseResult": {"filePath": "/repo/app.py", "structuredPatch": []} | fields}


def test_an_edit_becomes_an_atom_and_an_entry_that_lists_it():
    *_, atom, entry = imported([*OPENING, *edited("e1")])
    assert atom.ops == (Op("delete", 0, "a"), Op("insert", 0, "b"))
    assert (atom.provenance.principal, atom.provenance.persona) == ("user", "claude-code")
    assert entry.run == atom.provenance.run == ("claude-code:s", "s")
    assert (entry.seq, entry.tool, entry.paths, entry.atom_ids) == (2, "Edit", ("app.py",), (atom.id,))
    assert (entry.goal_description, entry.timestamp) == ("Add a cache", "2026-03-01T09:00:00Z")


def test_only_texts_calls_and_results_take_event_indexes():
    thinking = line("assistant", [{"type": "thinking", "thinking": "hm"}])
    noise = [thinking, {"type": "progress", "data": {"type": "hook_progress"}}, {"type": "system"}, {"type": "new"}]
    records = imported([*OPENING, *edited("e1"), *noise, *edited("e2")])
    assert [entry.transcript_event_index for entry in calls(records)] == [2, 4]


@pytest.mark.parametrize(
    "written",
    [
        user("Base directory for this skill", isMeta=True),
        user("Summary of the work", isCompactSummary=True),
        user("Check the build", promptSource="system"),
        user("Check the build", origin={"kind": "task-notification"}),
        user("<task-notification>done</task-notification>"),
        user('Another Claude session sent a message:\n<teammate-message teammate_id="a">Done</teammate-message>'),
        user('Another Claude session sent a message:\n<agent-message from="a">Done</agent-message>'),
        user("<local-command-stdout>cleared</local-command-stdout>"),
        user("<command-name>/clear</command-name>\n<command-message>clear</command-message>"),
        user("<bash-input>git pull</bash-input>"),
        user("[Request interrupted by user for tool use]"),
        user("Stop hook feedback:\nlint failed"),
        user("PostToolUse:Edit hook blocking error from command: lint"),
        user("<ide_opened_file>The user opened app.py</ide_opened_file>"),
    ],
)
def test_what_a_machine_wrote_as_the_user_is_system_and_sets_no_goal(written):
    records = imported([*OPENING, written, *edited("e1")])
    assert messages(records)[-1].role == "system"
    assert calls(records)[0].goal_description == "Add a cache"


def test_a_request_about_a_hook_is_a_prompt():
    assert messages(imported([user("React hook error on the cart page"), *edited("e1")]))[0].role == "user"


def test_an_sdk_prompt_is_no_person_but_sets_the_goal():
    records = imported([user("Bump the version", promptSource="sdk"), *edited("e1")])
    assert (messages(records)[0].role, calls(records)[0].goal_description) == ("system", "Bump the version")


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("<ide_selection>lines 1 to 9</ide_selection>\nRename this", "Rename this"),
        ("\n<system_instruction>Be brief</system_instruction>\nRename this", "Rename this"),
        ("Rename this<system-reminder>Be brief</system-reminder>", "Rename this"),
        ("Why is <system-reminder> in the log?", "Why is <system-reminder> in the log?"),
        (
            "<command-message>fix</command-message><command-name>/fix</command-name><command-args>12</command-args>",
            "/fix 12",
        ),
    ],
)
def test_a_prompt_loses_its_wrappers(text, typed):
    assert said([user(text)]) == [("user", typed)]


def test_a_pasted_image_is_an_attachment():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    records = imported([line("user", [image, {"type": "text", "text": "Match this"}]), assistant("Yes.")])
    assert records[0].attachments == ("image/png",)


def test_a_prompt_typed_in_mid_turn_is_kept_once_and_takes_no_index():
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": "Use Redis"}
    typed = [queue("enqueue", "Use Redis"), queue("remove"), {"type": "attachment", "attachment": attachment}]
    records = imported([*OPENING, edit("e1"), *typed, result("e1"), *edited("e2")])
    assert [message.text for message in messages(records)].count("Use Redis") == 1
    assert [(entry.transcript_event_index, entry.goal_description, entry.failed) for entry in calls(records)] == [
        (2, "Add a cache", False),
        (4, "Use Redis", False),
    ]


def test_a_queued_prompt_known_only_by_its_attachment_is_kept():
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": [{"type": "text", "text": "Use Redis"}]}
    assert said([{"type": "attachment", "attachment": attachment}]) == [("user", "Use Redis")]


def test_a_queued_prompt_is_not_doubled_by_its_user_line_or_kept_when_taken_back():
    lines = [queue("enqueue", "Use Redis"), queue("dequeue"), user("Use Redis")]
    lines += [queue("enqueue", "No, wait"), queue("popAll", "No, wait")]
    lines += [queue("enqueue", "<task-notification>done"), queue("remove")]
    assert said(lines) == [("user", "Use Redis")]


def test_a_result_may_come_before_its_call():
    assert edit_ids(imported([*OPENING, result("e1"), edit("e1"), result("lost")])) == ["e1"]


def test_a_failed_edit_has_an_entry_and_no_atom():
    records = imported([*OPENING, edit("e1"), result("e1", error="String to replace not found")])
    assert [(entry.failed, entry.atom_ids, entry.paths) for entry in calls(records)] == [(True, (), ("app.py",))]


def test_lines_of_one_message_all_count_and_results_may_come_in_any_order():
    lines = [edit("e1", turn="t"), edit("e2", turn="t"), result("e2"), user("skill", isMeta=True), result("e1")]
    assert edit_ids(imported([*OPENING, *lines])) == ["e1", "e2"]


def test_a_repeated_line_or_call_counts_once():
    again = [assistant("Done.", uuid="u1"), *edited("e1")]
    assert imported([*OPENING, *again, *again]) == imported([*OPENING, *again])


def test_the_same_words_said_twice_are_two_messages():
    assert said([user("again"), user("again")]) == [("user", "again")] * 2


def test_a_call_with_no_result_holds_back_what_follows_with_a_warning(tmp_path):
    log = save(tmp_path / "log", [*OPENING, edit("e1", turn="t"), edit("e2", turn="t"), result("e2")])
    records, [problem] = read(log)
    assert calls(records) == []
    assert (problem.place, problem.is_error) == (f"{log}:3", False)


@pytest.mark.parametrize("proof", [[user("Are you stuck?")], edited("e2")])
def test_a_call_is_given_up_once_the_run_has_gone_on_without_it(proof):
    lost = calls(imported([*OPENING, edit("e1"), *proof]))[0]
    assert (lost.tool_call_id, lost.failed, lost.atom_ids) == ("e1", True, ())


def test_a_log_that_opens_under_an_earlier_session_id_is_one_run():
    records = imported([user("Implement the following plan:\n\n# Plan: Add a cache", sessionId="old"), *edited("e1")])
    assert {entry.agent_run_id for entry in (*messages(records), *calls(records))} == {"s"}
    assert calls(records)[0].goal_description == "Add a cache"


def test_logs_joined_in_one_file_give_what_they_give_apart():
    first = [user("Plan a cache", sessionId="old", parentUuid=None), assistant("Here is a plan.", sessionId="old")]
    second = [user("Implement the following plan: add a cache", sessionId="old", parentUuid=None), *edited("e1")]
    assert imported([*first, *second]) == imported(first) + imported(second)


def test_a_fork_does_not_repeat_its_sources_edits():
    copied = [item | {"forkedFrom": {"sessionId": "source"}} for item in (*OPENING, *edited("e1"))]
    assert edit_ids(imported([*copied, user("Try a dict"), *edited("e2")])) == ["e2"]


def sub_agent_logs():
    brief, first, second = user("Write the cache's tests"), edit("e1", turn="t"), edit("e2", turn="t")
    parent = [*OPENING, call("task", "Agent", {"description": "Tests"})]
    parent += [*map(progress, (brief, first, second, result("e1"), result("e2"))), result("task")]
    earlier = outcome(oldString="a", newString="b", originalFile="x = a")
    own = [brief, assistant("Sure."), result("e1", **earlier), first, second, result("e2"), assistant("Done.")]
    return parent, [item | {"isSidechain": True, "agentId": "a1"} for item in own]


def test_a_sub_agent_gives_the_same_records_from_progress_lines_and_from_its_own_file():
    parent, own = map(imported, sub_agent_logs())
    assert [record for record in parent if record in own] == own
    assert [(entry.agent_run_id, entry.goal_description) for entry in calls(own)] == [
        ("s/a1", "Write the cache's tests")
    ] * 2


def test_a_sub_agent_in_both_files_is_read_once(tmp_path):
    parent, own = sub_agent_logs()
    save(tmp_path / "s" / "subagents" / "agent-a1.jsonl", own)
    assert read(tmp_path, save(tmp_path / "s.jsonl", parent)) == read(tmp_path / "s.jsonl")


def test_a_sub_agents_brief_may_come_from_the_progress_lines_prompt():
    records = imported([*OPENING, progress(edit("e1"), prompt="Write tests for the cache"), progress(result("e1"))])
    assert calls(records)[0].goal_description == "Write tests for the cache"


def test_inline_sidechains_of_old_versions_are_runs_of_their_own():
    def side(item, uuid, parent):
        return item | {"isSidechain": True, "uuid": uuid, "parentUuid": parent}

    lines = [side(user("Do one"), "a", None), side(user("Do two"), "x", None), side(edit("e1"), "b", "a")]
    lines += [side(edit("e2"), "y", "x"), side(result("e2"), "z", "y"), side(result("e1"), "c", "b")]
    assert {entry.tool_call_id: entry.agent_run_id for entry in calls(imported(lines))} == {"e1": "s/a", "e2": "s/x"}


@pytest.mark.parametrize(
    ("made", "after"),
    [
        ({"oldString": "a", "newString": "b"}, "é\nb\na\n"),
        ({"oldString": "a", "newString": "bb", "replaceAll": True}, "é\nbb\nbb\n"),
        ({"oldString": "a", "newString": "mine", "userModified": True}, "é\nmine\na\n"),
        ({"oldString": "a", "newString": ""}, "é\na\n"),
        ({"type": "update", "content": "é\nnew\n"}, "é\nnew\n"),
        ({"edits": [{"old_string": "é", "new_string": "e"}, {"old_string": "a", "new_string": "b"}]}, "e\nb\na\n"),
    ],
)
def test_atoms_apply_to_the_earlier_text_that_the_result_holds(made, after):
    before = "é\na\na\n"
    [atom] = atoms(imported([edit("e1"), result("e1", **outcome(originalFile=before, **made))]))
    assert apply_ops(atom.ops, before.encode()) == after.encode()


@pytest.mark.parametrize("original", [None, "", "cut short"])
def test_without_the_earlier_text_an_atom_applies_to_the_replaced_text(original):
    made = outcome(oldString="x\ny\n", newString="x\nz\n", originalFile=original)
    [atom] = atoms(imported([edit("e1"), result("e1", **made)]))
    assert apply_ops(atom.ops, b"x\ny\n") == b"x\nz\n"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Write", {"file_path": "/repo/f", "content": "new\n"}),
        ("MultiEdit", {"file_path": "/repo/f", "edits": [{"old_string": "", "new_string": "new\n"}]}),
        ("NotebookEdit", {"notebook_path": "/repo/f", "new_source": "new\n"}),
        ("Bash", {"command": "cat > f <<'EOF'\nnew\nEOF"}),
    ],
)
def test_every_tool_that_writes_makes_an_atom(tool, arguments):
    atom, entry = imported([call("c", tool, arguments), result("c")])
    assert (atom.ops, entry.paths) == ((Op("insert", 0, "new\n"),), ("f",))


@pytest.mark.parametrize(("error", "count"), [("Exit code 1\n1 failed", 1), ("The user refused this", 0)])
def test_a_file_written_before_a_command_failed_is_an_edit(error, count):
    lines = [call("c", "Bash", {"command": "echo hi > f && pytest"}), result("c", error=error)]
    assert len(atoms(imported(lines))) == count


def test_paths_stay_relative_to_where_the_run_began():
    lines = [*edited("e1"), call("c", "Bash", {"command": "echo hi > f"}, cwd="/repo/docs"), result("c")]
    lines += edited("e2", "a", "b", "/home/me/.claude/plans/p.md")
    assert [entry.paths for entry in calls(imported(lines))] == [
        ("app.py",),
        ("docs/f",),
        ("/home/me/.claude/plans/p.md",),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "start"),
    [
        ("Bash", {"command": "cd /repo && pytest -q", "description": "Test"}, "pytest -q\n# Test"),
        (
            "Bash",
            {"command": "git add " + "a.py " * 200 + "&& git commit -m \"$(cat <<'EOF'\nAdd a cache\n\nWhy\nEOF\n)\""},
            'git commit -m "Add a cache"\n',
        ),
        (
            "TodoWrite",
            {"todos": [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]},
            "[>] Fix; [x] Read",
        ),
        ("ExitPlanMode", {"plan": "# Add a cache\n\nUse Redis"}, "# Add a cache\nUse Redis"),
        ("AskUserQuestion", {"questions": [{"question": "Which store?"}]}, "Which store?"),
        ("<garbled", "not an object", ""),
    ],
)
def test_a_calls_text_starts_with_what_matters(tool, arguments, start):
    [entry] = imported([call("c", tool, arguments), result("c")])
    assert entry.text.startswith(start)
    assert len(entry.text) <= 500


@pytest.mark.parametrize("names", ["12", "21"])
@pytest.mark.parametrize("is_folder", [True, False])
def test_a_session_keeps_its_edits_however_its_copies_are_named(tmp_path, names, is_folder):
    history = [line | {"uuid": f"{number:036}"} for number, line in enumerate([user("Add a lock"), *edited("c1")])]
    copy = [line | {"sessionId": "copy", "sessionKind": "bg"} for line in [*history, *edited("c2")]]
    for name, lines in zip(names, (history, copy), strict=True):
        save(tmp_path / f"{name * 36}.jsonl", lines)
    if is_folder:
        save(tmp_path / "agent-a1.jsonl", [line | {"isSidechain": True, "agentId": "a1"} for line in history])
    records, _ = read(*[tmp_path] if is_folder else sorted(tmp_path.iterdir()))
    assert [(entry.tool_call_id, entry.agent_run_id) for entry in calls(records)] == [("c1", "s"), ("c2", "copy")]
