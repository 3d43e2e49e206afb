"""The worker: intake, sealer and labeller as Faust agents."""
