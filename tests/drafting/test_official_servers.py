"""The official servers need no overrides."""

import pytest
from mcp import Client, StdioServerParameters
from support import real_servers

from mcp_warrant.core.call import Ask
from mcp_warrant.core.effects import Effect, Tier
from mcp_warrant.registry.drafting import draft

pytestmark = pytest.mark.anyio


async def drafts_of(server):
    async with Client(StdioServerParameters(**server)) as client:
        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]
    return {tool["name"]: draft(tool, tools) for tool in tools}


def writing(drafts):
    return {name: each.tier for name, each in drafts.items() if each.tier is not Tier.READ}


async def test_filesystem(tmp_path):
    drafts = await drafts_of(real_servers.filesystem(tmp_path))
    assert writing(drafts) == {
        "create_directory": Tier.REVERSIBLE,
        **dict.fromkeys(("write_file", "edit_file", "move_file"), Tier.DESTRUCTIVE),
    }
    assert [name for name, each in drafts.items() if each.ask is Ask.OVERWRITE] == ["write_file"]
    assert [name for name, each in drafts.items() if not each.effects] == ["list_allowed_directories"]
    assert drafts["write_file"].effects == (Effect("file_write", "path", content="content"),)
    assert drafts["edit_file"].effects == (Effect("file_write", "path", "edits[].newText", replaces="edits[].oldText"),)
    assert drafts["move_file"].effects == (
        Effect("file_write", "source", removes=True),
        Effect("file_write", "destination"),
    )
    assert drafts["create_directory"].effects == (Effect("file_write", "path", within=True),)
    assert drafts["read_multiple_files"].effects == (Effect("file_read", "paths[]"),)
    assert drafts["search_files"].effects == (Effect("file_read", "path"),)


async def test_git(tmp_path):
    (tmp_path / "a").touch()
    real_servers.commit(tmp_path, "a")
    drafts = await drafts_of(real_servers.git(tmp_path))
    assert writing(drafts) == {
        **dict.fromkeys(("git_add", "git_commit", "git_checkout", "git_create_branch"), Tier.REVERSIBLE),
        "git_reset": Tier.DESTRUCTIVE,
    }
    assert drafts.pop("git_add").effects == (
        Effect("file_write", "repo_path", within=True),
        Effect("file_read", "files[]", base="repo_path"),
    )
    for each in drafts.values():
        kind = "file_read" if each.tier is Tier.READ else "file_write"
        assert each.effects == (Effect(kind, "repo_path", within=True),)


async def test_fetch():
    fetch = (await drafts_of(real_servers.fetch()))["fetch"]
    assert (fetch.tier, fetch.effects, fetch.doubtful) == (Tier.READ, (Effect("egress", "url"),), False)
