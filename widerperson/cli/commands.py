"""What our command line needs and Typer's commands lack."""

from importlib import import_module
from typing import Any

from typer.core import TyperCommand, TyperGroup

from widerperson.user_modules import import_user_modules


class Command(TyperCommand):
    """Loads the user's `--import` modules, and takes `--cfg-options a=1 b=2` as mmdet does.

    An option takes several values if its metavar ends in `...`.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        several = [p.opts[0] for p in self.params if (p.metavar or "").endswith("...")]
        given: list[str] = []
        for word in args:
            if "=" in word and word[0] != "-" and len(given) > 1 and given[-2] in several:
                given.append(given[-2])
            given.append(word)
        return super().parse_args(ctx, given)

    def invoke(self, ctx: Any) -> Any:
        import_user_modules(ctx.params.get("imports") or (), ctx.params.get("config"))
        return super().invoke(ctx)


class ModelCommand(Command):
    """Runs a network. The plugin comes first, as the user's modules may import mmdet's models."""

    def invoke(self, ctx: Any) -> Any:
        import_module("widerperson.experiments")
        return super().invoke(ctx)


class TrainCommand(ModelCommand):
    """As in mmdet, `--resume` stands alone, or has `auto` or a checkpoint after it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        at = args.index("--resume") + 1 if "--resume" in args[:-1] else 0
        if at and (args[at] == "auto" or args[at].endswith(".pth")):
            args = [*args[:at], "--resume-from", *args[at:]]
        return super().parse_args(ctx, args)


class ServerGroup(TyperGroup):
    """Runs `serve` if the first word names no command."""

    ignore_unknown_options = True

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["serve", *args])
