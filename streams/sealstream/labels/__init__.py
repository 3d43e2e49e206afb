"""What kind of work a request or an intent is."""
