"""One self-contained HTML page about an evaluation: no scripts, and nothing fetched."""

from html import escape

from dtformer.evaluation import charts
from dtformer.evaluation.results import MODEL, Evaluation
from dtrt.storage.manifest import Manifest

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; } h2 { font-size: 1.1rem; margin: 1.6rem 0 0.2rem; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 2.5rem; }
.note { opacity: 0.75; margin: 0 0 0.5rem; } .wide { overflow-x: auto; }
svg text { font-size: 12px; fill: currentColor; }
.grid { stroke: #8884; } .interval { stroke: currentColor; stroke-width: 2; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 0.2rem 0.6rem; text-align: right; } th { padding-top: 1.1rem; border-bottom: 1px solid #888; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
"""


def render(result: Evaluation, manifest: Manifest, name: str) -> str:
    overall = result.metrics["overall"]
    training = manifest.training
    rival = max((scorer for scorer in overall if scorer != MODEL), key=lambda scorer: overall[scorer]["mrr"])
    epochs = list(enumerate(training["epochs"], start=1))
    curves = {
        kind.capitalize(): [(at, row[f"{kind}_loss"]) for at, row in epochs]
        for kind in ("training", "validation")
    }
    over_time = {
        scorer: [(at, row["mrr"][scorer]) for at, row in enumerate(result.over_time)] for scorer in overall
    }
    calibration = {
        MODEL: [(row["score"], row["real"]) for row in result.reliability],
        "Ideal": [(0.0, 0.0), (1.0, 1.0)],
    }
    figures = [
        (
            "Model against baselines",
            "All on the same edges and negatives. Higher is better.",
            charts.bars(
                {scorer: (row["mrr"], row["mrr_low"], row["mrr_high"]) for scorer, row in overall.items()},
                "MRR, with its 95% interval",
            ),
        ),
        (
            "MRR over time",
            "The edges in time order, in periods of about equal count.",
            charts.lines(
                over_time,
                {at: result.over_time[at]["from"] for at in (0, len(result.over_time) - 1)},
                "start of period",
                "MRR",
            ),
        ),
        (
            "Learning curves",
            f"The weights of epoch {training['best_epoch']} were kept.",
            charts.lines(
                curves,
                {at: str(at) for at, _ in [*epochs[:: len(epochs) // 8 + 1], epochs[-1]]},
                "epoch",
                "loss",
            ),
        ),
        (
            "Calibration",
            f"Each edge against one random destination. Expected error: {result.calibration_error:.3f}.",
            charts.lines(
                calibration, {at / 5: f"{at / 5:g}" for at in range(6)}, "score", "share that is real"
            ),
        ),
    ]
    sections = "".join(
        f'<section><h2>{title}</h2><p class="note">{note}</p>{svg}</section>' for title, note, svg in figures
    )
    rows = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for group in result.metrics
        for index, row in enumerate(result.table(group))
        for tag in ["td" if index else "th"]
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evaluation of {escape(name)}</title>
<style>{_STYLE}</style>
<h1>Evaluation of {escape(name)}</h1>
<p><strong>MRR {overall[MODEL]["mrr"]:.3f}</strong>, where the best simple rule ({escape(rival)}) reaches
{overall[rival]["mrr"]:.3f}.</p>
<p class="note">{escape(result.title)}<br>The {escape(manifest.preset)} preset, on {manifest.edges:,} edges,
{manifest.nodes:,} nodes and {manifest.snapshots:,} snapshots.</p>
<div class="charts">{sections}</div>
<h2>By kind of edge</h2>
<p class="note">A repeated pair had this edge before. A cold node had no edge at all. The rest are new pairs.</p>
<div class="wide"><table>{rows}</table></div>
</html>
"""
