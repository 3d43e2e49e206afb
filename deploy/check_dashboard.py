"""Prints the dashboard's queries as recording rules, the form in which promtool can parse them."""

import json
import re
from pathlib import Path

panels = json.loads((Path(__file__).parent / "monitoring/grafana/dashboard.json").read_text())["panels"]
queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
