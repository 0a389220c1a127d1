"""Commands about the installation."""

import typer
from rich.table import Table
from rich.text import Text

from widerperson.cli.output import stdout
from widerperson.doctor import diagnose


def doctor() -> None:
    """Show versions and the device, run each op, and name the fix for whatever is broken."""
    findings = diagnose()
    table = Table.grid(padding=(0, 2))
    for finding in findings:
        mark = Text("FAIL", "bold red") if finding.fix else Text("ok", "green")
        table.add_row(mark, finding.subject, Text(finding.found))
    stdout.print(table)
    broken = [finding for finding in findings if finding.fix]
    for finding in broken:
        stdout.print(f"\nTo mend {finding.subject}: {finding.fix}", soft_wrap=True)
    raise typer.Exit(1 if broken else 0)
