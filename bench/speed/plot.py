"""Draws the race's two rates as bars."""

FIGURES = {"atoms_per_s": "Atoms a second", "atoms_per_cpu_s": "Atoms a CPU-second"}


def plot(results, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race"})
    from matplotlib import pyplot

    names = sorted(results, key=lambda name: results[name]["atoms_per_s"])
    colours = ["#c8501e" if name.startswith("Sealstream") else "#8a8f98" for name in names]
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 0.6 + 0.35 * len(names)), sharey=True, layout="constrained")
    for panel, (key, title) in zip(panels, FIGURES.items(), strict=True):
        bars = panel.barh(names, [results[name][key] for name in names], color=colours)
        panel.bar_label(bars, fmt="{:,.0f}", padding=3)
        panel.set(title=title, xticks=[], xmargin=0.15)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
