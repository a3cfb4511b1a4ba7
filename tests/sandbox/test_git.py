import pytest
from sandbox.rig import git, shell
from support.project import SECRET
from support.real_servers import commit

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("own_home")]


async def test_add_all_leaves_secrets_out_and_commits_as_the_user(project):
    settings = '[user]\nname = "Sam \\"S\\" Sample"\nemail = sam@example.invalid\n[credential]\nhelper = store\n'
    (project.home / ".gitconfig").write_text(settings + "[core]\nexcludesFile = ~/ignored\n")
    (project.home / "ignored").write_text("*.log\n")
    git(project, "init")
    for name in ("a b/[x]*.pem", ".ssh/key", "run.log"):
        project.write(name, SECRET)
    async with shell(project) as sh:
        assert await sh("git config credential.helper") == ""
        project.write("late.pem", SECRET)
        assert await sh("git add . && git commit -qm first && git status --short") == ""
    assert git(project, "ls-files").split() == ["notes.txt", "policy.yaml", "warrant.yaml"]
    assert git(project, "log", "--format=%an <%ae>") == 'Sam "S" Sample <sam@example.invalid>\n'
    assert ".env" in git(project, "status", "--short")


async def test_a_tracked_secret_is_neither_printed_nor_changed_by_a_commit(project):
    secrets = (".env", "a b.pem", ".ssh/key")
    for name in secrets:
        project.write(name, SECRET + "\n")
    commit(project.root, ".")
    project.write("a b.pem", f"edited {SECRET}\n")
    async with shell(project) as sh:
        await sh("echo third line >> notes.txt")
        shown = await sh("git diff; git diff HEAD; cat .env *.pem .ssh/key")
        assert "+third line" in shown
        assert SECRET not in shown
        assert await sh("git add -A && git commit -qam second && git switch -qc other") == ""
    assert git(project, "show", "--format=", "--name-only").split() == ["notes.txt", "policy.yaml", "warrant.yaml"]
    assert git(project, "status", "--short") == ' M "a b.pem"\n'


async def test_a_tracked_secret_with_a_filter_of_its_own_stays_unreadable(project):
    project.write(".gitattributes", ".env filter=theirs\n")
    commit(project.root, ".")
    async with shell(project) as sh:
        assert not await sh.can("cat .env")
        assert SECRET not in await sh("git diff; git add -A; git commit -am second")
    assert SECRET in git(project, "show", "HEAD:.env")


async def test_a_repository_that_the_server_made_runs_nothing_on_the_host(project):
    mark = project.scratch / "ran"
    async with shell(project) as sh:
        await sh(f"git init -q r; cd r; : > a; git add a; git config core.fsmonitor 'touch {mark}'; : > x.pem")
        assert not await sh.can("cat x.pem")
    assert not mark.exists()


async def test_tracking_a_file_in_the_state_folder_does_not_open_it(project):
    project.state = project.root / "state"
    project.write("state/signing.pem", SECRET)
    project.write("state/journal", SECRET)
    commit(project.root, "state/signing.pem")
    async with shell(project) as sh:
        assert not await sh.can("cat state/journal")
