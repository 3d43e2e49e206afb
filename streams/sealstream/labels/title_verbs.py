"""The verbs that start a commit subject, and how to get back to them from "added", "adds" or "adding"."""

_VERBS = """
accept adapt add address adjust adopt align allow annotate apply archive assert attach audit automate avoid backfill
batch block bootstrap bound build bump cache cancel cap capture centralize change clamp clarify clean clear close
collapse collect combine comment configure connect consolidate convert copy correct count cover create debug decouple
dedupe deduplicate default defer define delete deploy deprecate derive describe design detach detect disable display
document downgrade draft drop dump eliminate embed emit enable encode enforce enhance ensure escape exclude expand
export expose extend extract fall fetch filter finish fix flatten fold format forward gate generalize generate give
group guard handle harden hide hoist honor honour ignore implement import improve include increase initialize inject
inline insert install instrument integrate introduce invalidate isolate keep limit link load localize lock log lower
make map mark mask merge migrate mirror mock modify move narrow normalize omit optimize organize outline override
parallelize parse pass patch persist pin polish port prefer prepare preserve prevent print propagate protect prune
publish raise rebase rebuild record recover redact redesign reduce refactor refine reformat refresh refuse regenerate
register reject relax release remove rename render reorder reorganize repair rephrase replace report require reset
resolve respect restore restrict restructure retry return reuse revert revise reword rework rewrite roll route
sanitize save scaffold send separate serve set share shorten show silence simplify skip sort speed split standardize
stop store stream streamline strip stub support suppress surface swap switch sync teach test thread throttle tidy
tighten tolerate track translate treat trim truncate tune turn tweak unify update upgrade use validate warn widen wire
wrap write
""".split()  # noqa: SIM905

_IRREGULAR = {
    "built": "build",
    "fell": "fall",
    "gave": "give",
    "hid": "hide",
    "kept": "keep",
    "made": "make",
    "rebuilt": "rebuild",
    "rewritten": "rewrite",
    "rewrote": "rewrite",
    "sent": "send",
    "sped": "speed",
    "written": "write",
    "wrote": "write",
}

VERBS = frozenset(_VERBS)


def base_of(word: str) -> str | None:
    """The imperative of a known verb in any other form."""
    word = word.lower()
    stem = next((word.removesuffix(ending) for ending in ("ed", "ing", "es", "s") if word.endswith(ending)), word)
    guesses = (stem, stem + "e", stem[:-1], stem[:-1] + "y") if stem != word else ()
    return _IRREGULAR.get(word) or next((guess for guess in guesses if guess in VERBS), None)
