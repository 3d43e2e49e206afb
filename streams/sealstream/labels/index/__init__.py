"""A SQLite index of intents and labels, for `recall` and the web view. It can always be built again."""
