"""Tables for the terminal."""

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from widerperson.evaluation import Result


def result_table(result: Result) -> Group:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("subset")
    for heading in ("targets", "MR %", "AP %", "recall %"):
        table.add_column(heading, justify="right", style="bold" if heading == "MR %" else "")
    for name, subset in result.subsets.items():
        rates = (subset.mr_percent, subset.ap_percent, subset.recall_percent)
        cells = ("-" if rate is None else f"{rate:.2f}" for rate in rates)
        table.add_row(Text(name), f"{subset.targets:,}", *cells)
    title = (
        f"{result.protocol} protocol, {result.images:,} images, {result.detections:,} detections, "
        f"truth {result.truth_sha256[:8]}"
    )
    return Group(Text(title), table)
