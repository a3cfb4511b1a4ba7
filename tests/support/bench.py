"""A host in one process: a real pipeline, policy and store, before handlers that only take notes."""

import json
from contextlib import asynccontextmanager, closing
from dataclasses import replace

from support.project import OVERRIDES, TOOLS

from mcp_warrant import build
from mcp_warrant.approvals.operator import Operator
from mcp_warrant.core.call import LOCAL, Tool
from mcp_warrant.core.effects import Effect, Tier
from mcp_warrant.core.settings import HostSettings
from mcp_warrant.pipeline.catalogs import LocalCatalog
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.ports import Answer, CallContext, Request
from mcp_warrant.policy.active import Rulebook
from mcp_warrant.protocol.relay.requests import prompt_request, resource_request
from mcp_warrant.store.query import Query
from mcp_warrant.undo.history import History
from mcp_warrant.undo.recorder import Recorder

START = 1_800_000_000.0


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


class Person:
    """Answers each question alike, after doing `meanwhile`."""

    def __init__(self, answer=Answer.YES, meanwhile=None):
        self.answer, self.meanwhile, self.asked = answer, meanwhile, []

    async def __call__(self, question):
        self.asked.append(question.message)
        if self.meanwhile and hasattr(done := self.meanwhile(), "__await__"):
            await done
        return self.answer


class Bench:
    """It starts with the tools of `support.project`."""

    def __init__(self, project):
        self.project, self.root, self.clock = project, project.root, Clock()
        self.catalog, self.ran = LocalCatalog(), []
        self.handler = None
        for tool in TOOLS:
            override = OVERRIDES[tool["name"]]
            effects = [Effect(**effect) for effect in override["effects"]]
            self.add(tool["name"], override["tier"], tool["inputSchema"], *effects)

    def add(self, name, tier, schema, *effects, **fields):
        definition = {"name": name, "description": f"Runs {name}.", "inputSchema": {"type": "object", **schema}}
        pin = json.dumps([definition, tier])
        self.catalog.put(Tool("srv", name, name, definition, pin, Tier(tier), str(self.root), effects, **fields))

    def tool(self, name):
        return next(tool for tool in self.catalog.listed() if tool.name == name)

    def change(self, name, **fields):
        self.catalog.put(replace(self.tool(name), **fields))

    def extend(self, **extensions):
        policy = {"hushspec": "1.0.0", "rules": self.project.rules, "extensions": extensions}
        self.project.write("policy.yaml", json.dumps(policy))

    def path(self, name):
        return str(self.root / name)

    @asynccontextmanager
    async def open(self, *, on_disk=False, rules=None, plan=None, **settings):
        project, settings = self.project, HostSettings(**settings)
        project.write_policy()
        own = {"own_files": [project.config], "state_folder": project.state, "clock": self.clock}
        self.rulebook = Rulebook(self.root / "policy.yaml", self.root, **own, **(rules or {}))
        plan = build.Plan(
            settings=settings,
            rulebook=self.rulebook,
            roots=[self.root],
            state_folder=project.state if on_disk else None,
            clock=self.clock,
            **(plan or {}),
        )
        async with build.open_host(plan) as parts:
            rules = self.rulebook.last_good
            self.history = History(project.state / "undo", settings.limits, self.clock, rules=lambda: rules)
            undo = Recorder(self.history, self.root if rules.by_risk else None)
            self.store, self.operator = parts.store, Operator(parts.store, settings, clock=self.clock)
            async with Pipeline(replace(parts, undo=undo), self.catalog) as self.pipeline:
                with closing(self.history):
                    yield self

    async def explain(self, name, arguments):
        return (await self.pipeline.explain(Request(name, arguments), CallContext()))[0].ruling

    async def read_resource(self, uri, principal=LOCAL):
        request = resource_request(Tool.unlisted("srv", "", str(self.root)), "resources/read", uri)
        return await self.pipeline.run(request, CallContext(principal), self._dispatch)

    async def get_prompt(self, name, arguments):
        request = prompt_request(Tool.unlisted("srv", "", str(self.root)), name, arguments)
        return await self.pipeline.run(request, CallContext(), self._dispatch)

    async def call(self, name, arguments=None, *, person=None, principal=LOCAL, **context):
        caller = CallContext(principal, person, **context)
        return await self.pipeline.call_tool(name, arguments, caller, self._dispatch)

    async def propose(self, op, arguments, **caller):
        result = await self.call("propose_write", {"mutation": {"op": op, "arguments": arguments}}, **caller)
        return result["structuredContent"]["warrant"]

    async def execute(self, warrant, op, arguments, **caller):
        mutation = {"op": op, "arguments": arguments}
        return await self.call("execute_write", {"warrant": warrant, "mutation": mutation}, **caller)

    async def journal(self, event=None):
        await self.store.settle()
        return await self.store.transact(lambda transaction: transaction.entries(Query(event=event, limit=10_000)))

    async def _dispatch(self, admitted):
        self.ran.append((admitted.call.tool.name, admitted.call.arguments()))
        return await self.handler(admitted) if self.handler else {"content": [{"type": "text", "text": "done"}]}
