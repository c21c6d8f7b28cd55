"""Keeps the healer from trying, or saying, the same thing in every cycle."""

from collections.abc import Iterator
from contextlib import contextmanager

from fabricctl.watch.healing.remedy import SETBACKS, Say

# Seconds before a suspect that was not confirmed, and an action that was refused, are tried again.
DOUBT_PAUSE, REFUSAL_PAUSE = 15, 60


class Restraint:
    def __init__(self, say: Say) -> None:
        self._say = say
        # By subject: when it was put off and for how long, and what was last said of it.
        self._pauses: dict[str, tuple[float, float]] = {}
        self._said: dict[str, str] = {}

    def pause(self, subject: str, now: float, seconds: float) -> None:
        self._pauses[subject] = now, seconds

    def is_paused(self, subject: str, now: float) -> bool:
        start, length = self._pauses.get(subject, (0, 0))
        return start <= now < start + length

    def say_once(self, subject: str, title: str, body: str) -> None:
        if self._said.get(subject) != body:
            self._said[subject] = body
            self._say(title, body)

    def has_said(self, subject: str) -> bool:
        return subject in self._said

    def forget_said(self, subject: str) -> None:
        self._said.pop(subject, None)

    def reset(self) -> None:
        self._pauses, self._said = {}, {}

    @contextmanager
    def trying(
        self, subject: str, now: float, title: str, pause: float = REFUSAL_PAUSE
    ) -> Iterator[None]:
        """A setback pauses the subject, and is told under `title`."""
        try:
            yield
        except SETBACKS as error:
            self.pause(subject, now, pause)
            self.say_once(subject, title, why(error))


def why(reason: Exception | str) -> str:
    return f"Reason: {reason}"
