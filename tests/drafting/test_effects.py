from functools import partial

import pytest
from support.definitions import FLAG, TEXT, TEXTS, list_of, tool

from mcp_warrant.core.effects import Effect
from mcp_warrant.registry.drafting import draft, draft_prompt

read, write, patch, shell, egress = (
    partial(Effect, kind) for kind in ("file_read", "file_write", "patch_apply", "shell_command", "egress")
)


def check(*cases):
    return pytest.mark.parametrize(("definition", "effects"), cases, ids=[case[0]["name"] for case in cases])


@check(
    (tool("show", inputFiles=TEXTS, depth={"type": "integer"}, profile=TEXT), [read("inputFiles[]")]),
    (tool("show_format", where={**TEXT, "format": "file-path"}), [read("where")]),
    (tool("show_docstring", "Show.\nArgs:\n    which (str): Path to the file", which=TEXT), [read("which")]),
    (tool("send_mail", attachments={**TEXTS, "description": "File paths to attach"}), [read("attachments[]")]),
    (tool("convert", input_file=TEXT, output_file=TEXT), [read("input_file"), write("output_file")]),
    (tool("get_log", to="Absolute path to save the log to"), [write("to")]),
    (tool("screenshot", path=TEXT), [write("path")]),
    (tool("add_picture", filename=TEXT, image_path=TEXT), [write("filename"), read("image_path")]),
    (tool("format_code", source_file=TEXT), [write("source_file")]),
    (tool("import_rows", db_path=TEXT, file=TEXT), [write("db_path"), write("file")]),
    (tool("delete_rows", "Delete rows of a file.", filepath=TEXT), [write("filepath")]),
    (tool("fs_delete", "Delete a file.", path=TEXT), [write("path", removes=True)]),
    (tool("delete_project", project_dir=TEXT), [write("project_dir", removes=True)]),
    (tool("rename_file", old_path=TEXT, new_path=TEXT), [write("old_path", removes=True), write("new_path")]),
    (tool("change_owner", path=TEXT, owner=TEXT), [write("path")]),
)
def test_paths_and_what_is_done_to_them(definition, effects):
    assert list(draft(definition).effects) == effects


@check(
    (tool("write_all", files=list_of(path=TEXT, text=TEXT), body=TEXT), [write("files[].path", "files[].text")]),
    (tool("edit", path=TEXT, old_str=TEXT, new_str=TEXT), [write("path", "new_str", replaces="old_str")]),
    (tool("apply", path=TEXT, diff=TEXT), [patch("path", "diff")]),
    (
        tool("blame", "Show.", repo_path=TEXT, file=TEXT),
        [read("repo_path", within=True), read("file", base="repo_path")],
    ),
    (tool("save", folder=TEXT, filename=TEXT), [write("folder", within=True), write("filename", base="folder")]),
    (tool("get_note", path="Path relative to the vault"), [read("path", as_written=True)]),
    (tool("get_file", path="Absolute path, or relative to the project"), [read("path")]),
    (tool("post", url=TEXT, body=TEXT), [egress("url", "body")]),
    (tool("run", command=TEXT, args=TEXTS, cwd=TEXT), [read("cwd", within=True), shell("command", "args[]", "cwd")]),
    (tool("exec", argv=TEXTS), [shell("argv[]")]),
    (tool("run_cli", args=TEXTS), [shell("args[]")]),
    (tool("type_in_terminal", input=TEXT), [shell("input")]),
)
def test_content_and_base_folder(definition, effects):
    assert list(draft(definition).effects) == effects


@check(
    (tool("get_file", owner=TEXT, repo=TEXT, path="Path to the file"), []),
    (tool("put_file", project_id=TEXT, file_path=TEXT), []),
    (tool("list_folder", "List a Dropbox folder.", path=TEXT), []),
    (tool("list_emails", folder=TEXT), []),
    (tool("upload", bucket=TEXT, path=TEXT, local_path=TEXT), [read("local_path")]),
    (tool("find", file_pattern=TEXT, files="Glob such as *.py", exclude_paths=TEXTS), []),
    (tool("get_value", json_path=TEXT, xpath=TEXT, file_id=TEXT, file={"enum": ["a", "b"]}), []),
    (tool("add_cookie", path=TEXT), []),
    (tool("upload_image", file="Base64 encoded content"), []),
    (tool("wait_for", url="URL pattern to match"), []),
    (tool("create_page", cover={"type": "object", "properties": {"url": TEXT}}), []),
)
def test_remote_paths_patterns_and_stored_links_are_no_effects(definition, effects):
    assert list(draft(definition).effects) == effects


@check(
    (tool("read_flagged", path=TEXT, isUrl=FLAG), [read("path"), egress("path")]),
    (tool("read_either", source="A file path or a URL"), [read("source", as_written=True), egress("source")]),
    (tool("convert", "Convert an https: or file: URI.", uri=TEXT), [read("uri", as_written=True), egress("uri")]),
)
def test_a_path_or_url_gets_both_effects(definition, effects):
    assert list(draft(definition).effects) == effects


def test_a_prompt_is_drafted_by_names_and_values():
    arguments = {
        "url": "example.test/a",
        "about": "https://example.test",
        "file": "notes.txt",
        "a.b": "~/notes",
        "link": "file:///notes",
        "resourceUri": "notes://7",
        "topic": "what is at https://example.test or /etc?",
        "path": "",
    }
    assert draft_prompt(arguments) == (
        egress("url"),
        egress("about"),
        read("file", as_written=True),
        read(r"a\.b", as_written=True),
        read("link", as_written=True),
    )
