import json
from collections import Counter

from sealstream.history.topics import TopicHistory
from sealstream.labels.records import decode_label_record, now, type_of
from sealstream.model.codec import decode_intent
from tests.support.chat import HANG, FakeChat
from tests.support.stories import change
from tests.support.worker import Worker, read, send, wait_for

ALL_STAGES = ("--stages", "intake,sealer,labeller")
LABELS_A_CHANGE = 5  # one for the intent, and one for the request in each of four taxonomies


def labels(connection, at_least):
    return [decode_label_record(message.value()) for message in read(connection, "labels", at_least)]


def of_type(records, name):
    return [record for record in records if type_of(record) == name]


def changes(first, count):
    return [
        change(f"Add report number {number}", f"reports/{number}.py").ends() for number in range(first, first + count)
    ]


def send_all(connection, stories):
    send(connection, [record for story in stories for record in story.records])


def test_each_request_and_intent_is_labelled_once_across_a_kill_and_learns_from_corrections(connection):
    early, busy, late = changes(0, 3), changes(3, 80), changes(83, 3)
    unfinished = change("Fix the crash on an empty basket", "basket.py")
    flags = ("--stages", "labeller", "--label-mode", "rules")
    with Worker(connection):
        with Worker(connection, *flags) as labeller:
            send_all(connection, [*early, unfinished])
            before = len(labels(connection, 4 * LABELS_A_CHANGE - 1))
            send_all(connection, busy)
            labels(connection, before + 1)
            labeller.kill()
        with TopicHistory(connection) as history:
            history.update()
            history.correct(early[0].label().id, "devops")
        send_all(connection, [*late, *early, unfinished.runs("git commit -m 'Guard the empty basket'").ends()])
        stories = [*early, *busy, *late, unfinished]
        intents = [decode_intent(message.value()) for message in read(connection, "intents", len(stories))]
        with Worker(connection, *flags):
            labels(connection, LABELS_A_CHANGE * len(stories) + 1)
    records = labels(connection, 0)
    assert set(Counter(record.id for record in records).values()) == {1}
    titles = {label.intent_id: label.title for label in of_type(records, "intent_label")}
    assert titles == {story.label().intent_id: story.label().title for story in stories}
    assert titles.keys() == {intent.id for intent in intents}
    requests = Counter(label.agent_run_id for label in of_type(records, "request_label"))
    assert requests == {story.id.agent_run_id: LABELS_A_CHANGE - 1 for story in stories}
    domains = {label.id: label.domain for label in of_type(records, "intent_label")}
    assert [domains[story.label().id] for story in (early[1], late[0], unfinished)] == ["backend", "devops", "backend"]


def test_a_running_labeller_learns_a_correction(connection):
    first, second = changes(0, 2)
    with Worker(connection, *ALL_STAGES, "--label-mode", "rules", "--no-label-requests"):
        send_all(connection, [first])
        labels(connection, 1)
        with TopicHistory(connection) as history:
            history.update()
            history.correct(first.label().id, "devops")
        send_all(connection, [second])
        domains = {label.id: label.domain for label in of_type(labels(connection, 3), "intent_label")}
    assert domains == {first.label().id: "backend", second.label().id: "devops"}


def test_a_worker_can_label_the_intents_alone(connection):
    stories = changes(0, 3)
    with Worker(connection, *ALL_STAGES, "--no-label-requests"):
        send_all(connection, stories)
        read(connection, "summaries", 2 * len(stories))
    records = labels(connection, len(stories))
    assert records == of_type(records, "intent_label")
    assert {label.title for label in records} == {story.label().title for story in stories}


def test_a_hanging_chat_model_costs_no_label_and_no_restart(connection):
    stories = changes(0, 30)
    with FakeChat(HANG) as chat, Worker(connection, *ALL_STAGES, "--label-mode", "llm", *chat.flags) as worker:
        send_all(connection, stories)
        wanted = LABELS_A_CHANGE * len(stories)
        wait_for(lambda: len(labels(connection, wanted)) - len(of_type(labels(connection, 0), "token_use")) >= wanted)
        assert "labels are local" in worker.log
        assert "starting it again" not in worker.log
    records = labels(connection, 0)
    assert {label.source for label in of_type(records, "request_label")} == {"local"}
    assert {label.title for label in of_type(records, "intent_label")} == {story.label().title for story in stories}
    assert {use.failures for use in of_type(records, "token_use")} == {1}


def test_shadow_calls_are_published_after_the_label_and_change_nothing(connection):
    def answer(request):
        return "memory_recall" if "memory_recall" in request.system else json.dumps({"class": "nonsense"})

    with FakeChat(answer) as chat, Worker(connection, *ALL_STAGES, "--label-mode", "shadow", *chat.flags):
        started = now()
        send_all(connection, [change("Run the tests and write a report").ends()])
        records = labels(connection, LABELS_A_CHANGE + 4 + 1)
    [disagreement] = of_type(records, "intent_disagreement")
    [label] = [each for each in of_type(records, "request_label") if each.taxonomy == "assistant"]
    assert (disagreement.local_label, disagreement.model_label) == (label.label, "memory_recall")
    assert (label.source, label.transcript_event_index, label.time > started) == ("local", 0, True)
    assert {use.purpose.partition(":")[2] for use in of_type(records, "token_use")} == {"shadow"}
