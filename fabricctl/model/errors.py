"""Errors that are the user's to fix. Any other exception is a bug, and exits with 4."""

from collections.abc import Sequence
from dataclasses import dataclass


class FabricctlError(Exception):
    """Bad usage or a refusal. Nothing was changed."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses take other arguments. A caller's process pool gets the public class.
        return FabricctlError, (self.message, self.fix)


@dataclass(frozen=True, slots=True)
class Place:
    """A spot in a user's file. Lines and columns count from 1; 0 is not known."""

    file: str
    line: int = 0
    column: int = 0
    width: int = 0
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Mistake:
    place: Place
    message: str
    fix: str = ""


class InputError(FabricctlError):
    """Every mistake found in the user's files, so that one edit can mend them all."""

    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        lines = [f"{each.place}: {each.message}" for each in mistakes]
        super().__init__("\n".join(lines), mistakes[0].fix)
        self.mistakes = tuple(mistakes)
