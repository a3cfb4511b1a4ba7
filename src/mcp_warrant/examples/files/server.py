"""Three tools over a folder that the server owns."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from mcp_warrant import Effect, Host, ToolError

POLICY = Path(__file__).with_name("policy.yaml")
# No separator, and neither `.` nor `..`: a name can't lead out of the folder.
FileName = Annotated[str, Field(pattern=r"^\.?[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$", description="A plain file name.")]


def create_host(folder: Path) -> Host:
    """The files lie in `folder`/files. Each handler first adds its name to `folder`/handled.log."""
    files = folder / "files"
    files.mkdir(mode=0o700, parents=True, exist_ok=True)
    host = Host("files", policy=POLICY, state=folder / "state", root=files, writes="inline")

    def note_run(handler: str) -> None:
        with open(folder / "handled.log", "a", encoding="utf-8") as log:
            print(handler, file=log)

    @host.tool(tier="read", effects=[Effect("file_read", "name", as_written=True)])
    def read_file(name: FileName) -> str:
        """Read a text file."""
        note_run("read_file")
        if (files / name).is_symlink() or not (files / name).is_file():
            raise ToolError(f"There is no file {name}.")
        return (files / name).read_text(encoding="utf-8", errors="replace")

    @host.tool(
        tier="reversible",
        effects=[Effect("file_write", "name", content="text", as_written=True)],
        sentence="Create the file {name} with “{text}”?",
    )
    def write_file(name: FileName, text: str) -> str:
        """Create a text file. An existing file is never replaced."""
        note_run("write_file")
        try:
            with open(files / name, "x", encoding="utf-8", newline="") as file:
                file.write(text)
        except FileExistsError:
            raise ToolError(f"{name} exists already; choose another name.") from None
        return f"Created {name}."

    @host.tool(tier="destructive", effects=[Effect("file_read", "name", as_written=True)], sentence="Deploy {name}?")
    def deploy(name: FileName) -> str:
        """Copy a file to the folder that is published."""
        note_run("deploy")
        (folder / "published").mkdir(exist_ok=True)
        (folder / "published" / name).write_bytes((files / name).read_bytes())
        return f"Deployed {name}."

    return host
