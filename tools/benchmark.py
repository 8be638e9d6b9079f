"""Time every feature through every interface, beside TGM, LightGBM and this machine's matmul rate.

LOGS are the paper's data sets, UCI first and MathOverflow last, and perhaps Beauty.
Without any, generated logs of their sizes stand in.
It needs Linux, the train, serve, bench and dev extras, about 30 minutes, and nothing else running.
"""

import shutil
import tempfile
from pathlib import Path

import click

from load_test import load_test
from reporting import identify, print_table
from speed import headline, wide
from speed.processes import ask, rounded

BASE, LARGE = "Default preset", "10,000,000 edges"


@click.command(help=__doc__)
@click.argument("logs", nargs=-1, type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.option("--seed", default=101, show_default=True, help="Of the generated graphs and of all queries.")
@click.option("--case", "cases", type=click.Choice(list(wide.CASES)), multiple=True, help="Only these.")
@click.option(
    "--headline/--no-headline", "with_headline", default=True, help="Also measure the main figures."
)
def main(logs: tuple[Path, ...], seed: int, cases: tuple[str, ...], with_headline: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders, results = {name: Path(scratch, str(at)) for at, name in enumerate(wide.CASES)}, {}
        for name in cases or wide.CASES:
            click.echo(name, err=True)
            folders[name].mkdir()
            results[name] = wide.measure(wide.CASES[name], folders[name], seed, every_command=name == BASE)
            shutil.rmtree(folders[name] / "live")
        for interface in wide.INTERFACES:
            features = [
                one for one in wide.FEATURES if any((interface, one) in each for each in results.values())
            ]
            rows = {
                name: {one: str(each.get((interface, one), "")) for one in features}
                for name, each in results.items()
            }
            print_table(interface, rows)
        print_table("Ten times the edges", wide.growth(results))
        if BASE in results:
            print_table("Pairs in a call", wide.batches(folders[BASE] / "model", seed))
        if not with_headline:
            return

        real = {identify(log)[0]: (log, identify(log)[1].get("snapshots", 100)) for log in logs}
        for name, edges, nodes, snapshots in (
            () if logs else (("Small", 60_000, 1900, 29), ("Wide", 500_000, 25_000, 2350))
        ):
            real[name] = Path(scratch, f"{name}.csv"), snapshots
            ask("generate", path=real[name][0], edges=edges, nodes=nodes, seed=seed)
        peers, table, recall = headline.measure(
            real, folders[LARGE] if LARGE in results else None, Path(scratch), seed
        )
        print_table(f"Matmul: {peers.gflops:.0f} GFLOP/s", table.rows)
        print_table("Exact top 10 kept", recall)
        print_table(
            "`score`", {name: peers.ratios(each["Python", "score"].rate) for name, each in results.items()}
        )
        served = load_test(Path(scratch, next(iter(real))), requests=50_000, seed=seed)
        print_table("", {"32 clients": {name: rounded(value) for name, value in served.items()}})


if __name__ == "__main__":
    main()
