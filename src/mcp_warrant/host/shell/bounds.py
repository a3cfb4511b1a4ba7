"""The stated limits on a command line, which keep the work linear."""

from mcp_warrant.core.refusal import Code, Refusal

MAX_LINE = 128 * 1024
MAX_NESTING = 16
"""Commands that run commands, such as `sudo` and `sh -c`, one inside another."""
MAX_EXPANDED = 4 * 1024 * 1024
"""Characters in all, once braces, variables, folders and inner commands are spelled out."""


def too_large(problem: str) -> Refusal:
    return Refusal(
        Code.TOO_LARGE, f"the command {problem}, so it can't be checked", next_step="Split it into simpler commands."
    )


class Budget:
    def __init__(self) -> None:
        self._left = MAX_EXPANDED

    def spend(self, text: str) -> str:
        # Each piece costs time however short it is.
        self._left -= len(text) + 16
        if self._left < 0:
            raise too_large(f"expands to more than {MAX_EXPANDED:,} characters")
        return text
