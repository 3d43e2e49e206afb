"""The flags that choose the classifier. `@classifier_options` passes `classifier: ClassifierSettings`."""

from sealstream.classifiers.choice import ClassifierSettings
from sealstream.cli.options.chat import chat_options, chat_settings
from sealstream.cli.settings import Duration, bundle, setting

_DEFAULTS = ClassifierSettings()


def _settings(classifier: str, classifier_timeout: float, local_when_sure: float | None) -> ClassifierSettings:
    return ClassifierSettings(classifier, classifier_timeout, chat_settings(), local_when_sure)


classifier_options = bundle(
    "classifier",
    _settings,
    setting(
        "--classifier",
        default=_DEFAULTS.name,
        metavar="none|local|llm|MODULE:ATTRIBUTE",
        help="Who says whether a wide gap starts a new goal. With none, each does.",
    ),
    setting(
        "--classifier-timeout",
        type=Duration(),
        default=_DEFAULTS.timeout,
        help="How long a verdict may take. After that the gap is split.",
    ),
    setting(
        "--local-when-sure",
        type=float,
        metavar="PROBABILITY",
        help="With llm, let the local model answer when it is at least this sure, such as 0.9.",
    ),
    chat_options,
)
