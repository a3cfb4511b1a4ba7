"""What the console's pages and actions share."""

import asyncio
from contextlib import ExitStack, closing, suppress
from functools import cache, partial

from mcp_warrant import build
from mcp_warrant.config.loading import Config
from mcp_warrant.console.access import Access
from mcp_warrant.console.cards import Cards
from mcp_warrant.console.held import survey_servers
from mcp_warrant.console.slow_check import SlowCheck
from mcp_warrant.console.timeline.index import Index
from mcp_warrant.core.errors import ConfigError, WarrantError
from mcp_warrant.secrecy.scrubber import Scrubber
from mcp_warrant.store.store import Store
from mcp_warrant.store.verification import Report, verify_store
from mcp_warrant.system.changes import Stamps, stamps_of
from mcp_warrant.undo.diffs import FileDiff, file_diffs


class Console:
    def __init__(self, config: Config, store: Store, access: Access) -> None:
        self.config, self.store, self.access = config, store, access
        self._opened = ExitStack()
        self._secrets = self._opened.enter_context(build.open_secrets(config))
        self._secrets.add_value(store.keys.secret)
        self._stamps = self.config_stamps()
        self._adopt(config)
        self.history = self._opened.enter_context(closing(build.history(config)))
        self.rewinder = build.rewinder(config, store, self.history)
        self.index = Index(store, config.state_folder)
        self.verification = SlowCheck(self._verify)
        self.survey = SlowCheck(partial(survey_servers, config.file))
        self.notices: dict[str | None, str] = {}
        """By actor: what their last action did, for the page that follows it in a browser without scripts."""
        self.submitted: dict[str, asyncio.Future[str]] = {}
        """The latest forms, each with what came of it."""

    def follow_config(self) -> None:
        """Judged by a policy that the config no longer names, every new question would be void.

        A service keeps the config with which it started, and so does its console.
        """
        if self.access.launch and (stamps := self.config_stamps()) != self._stamps:
            self._stamps = stamps
            with suppress(ConfigError, OSError):  # A halt has to work whatever state the config is in.
                self._adopt(self.config.reloaded())

    def config_stamps(self) -> Stamps:
        return stamps_of([str(self.config.file), str(self.config.lock_file)])

    def _adopt(self, config: Config) -> None:
        self.config, self.operator = config, build.operator(config, self.store, self._scrubber)
        self.cards = Cards(self.operator)
        # Loaded on first use: a halt has to work whatever state the policy is in.
        self._rulebook = cache(partial(build.rulebook, config))

    async def _verify(self) -> Report:
        await self.index.settled()  # Side by side, each would take as long as both.
        return await verify_store(self.store)

    def _scrubber(self) -> Scrubber:
        return self._secrets.scrubber(self._rulebook().current().policy)

    def diffs(self, call: str) -> list[FileDiff] | None:
        """It blocks."""
        if (scrubber := self._scrubber()).gap:
            raise WarrantError(f"no diff is shown, since it might hold a secret: {scrubber.gap}")
        return file_diffs(self.history, call, scrubber, self._rulebook().current().policy)

    async def aclose(self) -> None:
        await asyncio.gather(self.survey.stop(), self.verification.stop(), self.index.stop())
        self._opened.close()
