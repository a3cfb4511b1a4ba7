"""What ten times the tools and ten times the message cost, through a real gateway."""

from functools import partial

from support.project import STRING, TOOLS, definition

from benchmarks.calls import first_list
from benchmarks.figures import growth, in_turns, seconds
from benchmarks.rig import READ, WRITE, Client, Rig, configure, source_text

_VERBS = ("get", "list", "create", "update", "delete")


def many_tools(sizes):
    with Rig() as rig:
        projects = {count: rig.project(review=False, tools=_tools(count)) for count in sizes.tools}
        yield growth("First review, by tools", in_turns(projects, _review, sizes.slow_rounds))
        starts = in_turns(projects, lambda project: first_list(project, project.argv("run")), sizes.slow_rounds)
        yield growth("Start to first tool list, by tools", starts)
        yield from _list_and_call(sizes, projects, "inline", "A read", partial(Client.latency, call=READ))
        yield from _list_and_call(
            sizes, projects, "two-step", "A two-step write", partial(seconds, _write_in_two_steps)
        )


def _tools(count):
    def made_up(number):
        name = f"{_VERBS[number % len(_VERBS)]}_record_{number}"
        return definition(name, ["limit"], path=STRING, limit={"type": "integer"}, **{f"field_{number}": STRING})

    return [*TOOLS[:2], *map(made_up, range(2, count))]


def _review(project):
    project.config.with_suffix(".lock").unlink(missing_ok=True)
    return seconds(configure, project)


def _list_and_call(sizes, projects, mode, measure, latency):
    with Rig() as rig:
        for project in projects.values():
            configure(project, review=False, writes=mode)
        clients = {count: rig.gateway(project) for count, project in projects.items()}
        lists = in_turns(clients, partial(seconds, Client.tool_names), sizes.rounds)
        yield growth(f"A tool list, {mode}, by tools", lists)
        yield growth(f"{measure}, by tools", in_turns(clients, latency, sizes.rounds, sizes.calls))


def _write_in_two_steps(client):
    mutation = dict(zip(("op", "arguments"), WRITE, strict=True))
    warrant = client.run("propose_write", {"mutation": mutation})["structuredContent"]["warrant"]
    client.run("execute_write", {"warrant": warrant, "mutation": mutation})


def large_messages(sizes):
    texts = {size: source_text(size) for size in sizes.characters}
    answers = {
        f"view_{size}": {"result": {"content": [{"type": "text", "text": text}]}} for size, text in texts.items()
    }
    with Rig() as rig:
        project = rig.project(tools=[*TOOLS, *(definition(name, path=STRING) for name in answers)], behaviour=answers)
        client = rig.gateway(project)
        writes = {size: ("note", {"text": text}) for size, text in texts.items()}
        reads = {size: (f"view_{size}", READ[1]) for size in texts}
        yield growth("A write, by bytes of arguments", in_turns(writes, client.latency, sizes.rounds))
        yield growth("A read, by bytes of result", in_turns(reads, client.latency, sizes.rounds))
