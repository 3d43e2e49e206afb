import pytest
from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from sealstream.labels.intents.label import Lessons, gist_of, label_intent
from sealstream.labels.outcome_labeller import OutcomeLabeller
from sealstream.labels.records import CorrectionRecord, encode_label_record
from sealstream.labels.requests.settings import LabelSettings
from sealstream.model.entry import Commit, Details, Todo
from tests.support.stories import TIME, Story, change


@pytest.mark.parametrize(
    ("said", "title"),
    [
        ("Could you please add retries to the upload client?", "Add retries to the upload client"),
        ("ok, let's rename `Settings` to `Options` in the loader", "Rename Settings to Options in the loader"),
        ("I'd like you to cache the exchange rates. Thanks!", "Cache the exchange rates"),
        ("Fix the off-by-one in src/app/core/paging.py:41 and run the tests", "Fix the off-by-one in paging.py"),
        ("Implement the following plan:\n\n# Plan: Stream large exports\n\n## Context", "Stream large exports"),
        (
            "Add a nightly job that prunes expired sessions so that the table stops growing without any bound",
            "Add a nightly job that prunes expired sessions",
        ),
        ("The invoice total ignores regional discounts", "Fix: The invoice total ignores regional discounts"),
        ("Dark mode for the settings page\n\nUse the same palette.", "Dark mode for the settings page"),
        ("Warm the cache", "Warm the cache"),
        ("I want to create a todo app that allows me to:\n* add an item", "Create a todo app"),
        ("Füge eine Suche für Rechnungen hinzu", "Füge eine Suche für Rechnungen hinzu"),
        ("请给上传客户端添加重试逻辑。", "请给上传客户端添加重试逻辑"),
    ],
)
def test_a_request_becomes_a_commit_subject(said, title):
    assert change(said, name="run").label().title == title


@pytest.mark.parametrize(
    ("summary", "title"),
    [
        ("Done! I've added a retry budget and removed the old timer.", "Add a retry budget and remove the old timer"),
        ("Tests pass.\n\n- **Rewrote** the CSV parser with quoted fields", "Rewrite the CSV parser with quoted fields"),
        ("The uploader now retries chunks after a timeout.", "Retry chunks after a timeout"),
    ],
)
def test_after_a_mere_go_ahead_the_summary_gives_the_title(summary, title):
    label = change("yes, do it").says(summary).label()
    assert (label.title, label.title_source) == (title, "summary")


def test_a_go_ahead_takes_the_title_from_what_was_proposed():
    story = Story().says("Want me to move the rate limiter into middleware?").asks("yes").edits("limits.py")
    assert story.label().title == "Move the rate limiter into middleware"


@pytest.mark.parametrize(
    "command",
    [
        'git commit -m "Retry slow uploads"',
        "git add -A && git commit -am 'Retry slow uploads' && git push",
        'git -C app commit --message="Retry slow uploads" -m "Because they time out"',
        "git commit -m \"$(cat <<'EOF'\nRetry slow uploads\n\nThey time out.\nEOF\n)\"",
        "git commit -F - <<EOF\nRetry slow uploads\nEOF",
        'git commit -m "feat(upload): retry slow uploads"',
    ],
)
def test_a_commit_message_beats_the_request(command):
    label = change("Make the upload client more patient").runs(command).label()
    assert (label.title, label.title_source) == ("Retry slow uploads", "commit")


@pytest.mark.parametrize("subject", ["WIP group$i", "wip: parser tokens", "Import batch ${n}", "fixup! Page the list"])
def test_a_placeholder_subject_gives_way_to_the_request(subject):
    assert change("Retry slow uploads").runs(f'git commit -m "{subject}"').label().title == "Retry slow uploads"


@pytest.mark.parametrize(
    "failure", [{"failed": True}, {"details": Details(commit=Commit("Drop old tables", None, False))}]
)
def test_a_commit_that_failed_gives_no_title(failure):
    assert (
        change("Retry slow uploads").runs("git commit -m 'Drop old tables'", **failure).label().title
        == "Retry slow uploads"
    )


def test_a_commit_of_earlier_work_does_not_name_the_last_intent():
    story = change("Add paging to the orders list", "orders.py").edits("paging.py").pause()
    story.asks("Rename the basket totals").edits("basket.py").runs("git commit -am 'Page the orders list'")
    assert story.labels()[1].title == "Rename the basket totals"


@pytest.mark.parametrize(
    ("subject", "title"),
    [
        ("fix: land on a hub page and index the segments", "Fix: land on a hub page and index the segments"),
        ("feat: visualize sessions as a source", "Visualize sessions as a source"),
        ("fix(mailer): handle empty headers", "Handle empty headers (mailer)"),
        ("feat: 検索結果をキャッシュする", "検索結果をキャッシュする"),
    ],
)
def test_a_conventional_subject_keeps_its_grammar_and_scope(subject, title):
    assert change("go on").runs(f"git commit -m '{subject}'").label().title == title


def test_a_cut_that_drops_a_condition_is_marked():
    said = "Delete every stored customer record from primary and replica databases only when its owner asks"
    assert change(said, name="run").label().title.endswith("…")


@pytest.mark.parametrize(
    ("said", "title"),
    [
        ("/model", "Update app.py"),
        ("/ship and /address-pr", "Update app.py"),
        ("<planning_context>\nCache the exchange rates\n</planning_context>", "Cache the exchange rates"),
        ("/build cache the exchange rates", "Cache the exchange rates"),
        ("Have a look at the unresolved review comments", "Address review comments in app.py"),
    ],
)
def test_commands_tags_and_vague_requests_are_not_titles(said, title):
    assert change(said, name="run").label().title == title


@pytest.mark.parametrize(
    ("todo", "title"), [("Cache the exchange rates",) * 2, ("Read the exchange rate docs", "Update app.py")]
)
def test_a_todo_item_is_a_title_only_if_it_changes_something(todo, title):
    story = Story().asks("yes").runs("", details=Details(todos=(Todo(todo, "in_progress"),))).edits("app.py")
    assert story.label().title == title


@pytest.mark.parametrize(
    ("said", "path", "title"),
    [
        ("Add paging to the orders list", "plans/red-fox.md", "Write a plan: add paging to the orders list"),
        ("go on", "plans/red-fox.md", "Write a plan: red-fox.md"),
        ("go on", "projects/shop/memory/prefer_small_commits.md", "Save a note: prefer small commits"),
    ],
)
def test_an_agents_own_file_is_not_taken_for_the_change(said, path, title):
    assert change(said, f"/home/a/.claude/{path}").label().title == title


def test_a_plan_that_is_named_for_a_command_gets_a_verb():
    assert change("Implement this plan:\n\n# Plan: /ship-pr", "ship_pr.py").label().title == "Implement /ship-pr"


def test_a_commit_names_the_intent_whose_files_it_staged():
    story = change("Do both", "orders/paging.py").pause().edits("basket/totals.py")
    story.runs("git add basket && git commit -m 'Round the basket totals'")
    story.runs("git add orders/paging.py && git commit -m 'Add paging to the orders'")
    assert story.labels()[1].title == "Round the basket totals"


@pytest.mark.parametrize(
    ("path", "before", "after", "title"),
    [
        ("limits.toml", "timeout = 30", "timeout = 90", "Set timeout to 90 in limits.toml"),
        ("basket.py", "pass", "def round_totals(rows):\n    return rows", "Add round_totals to basket.py"),
        ("basket.py", "def round_totals(rows):\n    return rows", "", "Remove round_totals from basket.py"),
        ("README.md", "", "## Backups\n", 'Add "Backups" to README.md'),
    ],
)
def test_with_only_talk_the_edits_give_the_title(path, before, after, title):
    [sealed] = change("ok, thanks", path).sealed()
    *earlier, edit = sealed.log
    sizes = {"deleted_characters": len(before), "inserted_characters": len(after)}
    atom = replace(edit.atoms[0], deleted=before, inserted=after, **sizes)
    assert label_intent(sealed.intent, [*earlier, replace(edit, atoms=(atom,))]).title == title


def test_a_chore_on_the_way_does_not_name_the_whole_change():
    story = Story().asks("yes").says("Now add the missing Path import to the worker.").edits("worker.py", "pool.py")
    assert story.label().title == "Update worker.py and pool.py"


def test_a_chat_models_title_comes_first():
    [sealed] = change("Add paging to the orders list").sealed()
    [job] = OutcomeLabeller(LabelSettings()).jobs(replace(sealed, title="page the orders."))
    label = job(print)
    assert (label.title, label.title_source) == ("Page the orders", "llm")


def test_an_empty_commit_message_gives_way_to_the_request():
    assert change("Retry slow uploads").runs("git commit -m 'wip fixes'").label().title == "Retry slow uploads"


def test_each_intent_of_a_run_gets_its_own_words():
    story = change("Add paging to the orders list").runs("git commit -m 'Page the orders list'").pause()
    story.asks("Fix the crash on an empty basket").edits("basket.py")
    assert [label.title for label in story.labels()] == ["Page the orders list", "Fix the crash on an empty basket"]


def test_with_no_words_the_files_give_the_title():
    [sealed] = change("Add paging to the orders list", "a/orders.py", "b/paging.py").sealed()
    label = label_intent(sealed.intent)
    assert (label.title, label.title_source, label.event_time) == ("Update orders.py and paging.py", "paths", None)


@pytest.mark.parametrize(
    ("said", "path", "action_type", "domain"),
    [
        ("Add an endpoint for refunds", "api/refunds.py", "implement", "backend"),
        ("Fix the modal that overlaps the header", "web/Modal.tsx", "fix", "frontend"),
        ("Address the PR comments on the parser", "parser.go", "review", "backend"),
        ("Add tests for the date parser", "tests/test_dates.py", "test", "backend"),
        ("Fix the lint error", "tests/test_dates.py", "fix", "backend"),
        ("Login crashes on an empty form", "views.py", "fix", "backend"),
        ("Log each crash with its stack", "views.py", "implement", "backend"),
        ("Explain the retry settings", "docs/retries.md", "document", "documentation"),
        ("Deploy the worker to staging", "deploy/staging.yaml", "deploy", "devops"),
        ("Redact passwords from the request log", "server/logging.py", "implement", "security"),
        ("Design the plugin architecture", "core/plugins.py", "design", "architecture"),
    ],
)
def test_words_and_paths_decide_the_classes(said, path, action_type, domain):
    label = change(said, path).label()
    assert (label.action_type, label.domain) == (action_type, domain)
    assert {reason.partition(":")[0] for reason in label.reasons} == {action_type, domain}


def test_a_correction_moves_similar_intents_and_no_others():
    lessons = Lessons()
    text = gist_of("Add a ledger export job", ["jobs/ledger.py"])
    lessons.learn(
        CorrectionRecord(
            id="0" * 64,
            time=TIME,
            label_id="1" * 64,
            taxonomy="intent",
            field="domain",
            was="",
            value="devops",
            text=text,
        )
    )
    similar, other = change("Add a second ledger export job", "jobs/ledger.py"), change("Add a refund endpoint")
    assert [each.label(lessons=lessons).domain for each in (similar, other)] == ["devops", "backend"]
    assert similar.label().domain == "backend"


_PIECES = [
    "add ",
    "Added ",
    "fix: ",
    "# ",
    "plan",
    "git commit -m '",
    "\n",
    " ",
    "`",
    "(",
    "ß",
    "\x1b[2J",
    "\u202e",
    ".",
]
_TEXTS = st.lists(st.sampled_from(_PIECES) | st.text(max_size=90), max_size=12).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(_TEXTS, _TEXTS, _TEXTS, _TEXTS)
def test_any_words_give_one_printable_line_of_at_most_72_characters(request, path, summary, command):
    label = Story().asks(request).edits(path).runs(command).says(summary).label()
    assert 0 < len(label.title) <= 72
    assert label.title.splitlines() == [label.title.strip()]
    assert not {"\x1b", "\u202e"} & set(label.title)
    assert encode_label_record(label)
