"""The owned-files example: which gate stops which call."""

from pathlib import Path

from mcp_warrant.demo.stage import Stage


async def play(stage: Stage, scratch: Path) -> None:
    files, handled = scratch / "files", scratch / "handled.log"
    files.mkdir()
    (files / ".env").write_text("MAIL_PASSWORD=fictional-3k9Vq2xW7m\n")
    handled.touch()
    greeting = {"name": "hello.txt", "text": "Hello!"}

    async with stage.connected("mcp_warrant.examples.files", str(scratch)):
        stage.scene("Reading .env stops at the effect gate")
        stage.expect_refusal(await stage.call("read_file", {"name": ".env"}), "effect_denied", "rules.forbidden_paths")

        stage.scene("A deploy stops on the tool's rule")
        stage.expect_refusal(
            await stage.call("deploy", {"name": "hello.txt"}), "tool_denied", "rules.tool_access.block"
        )

        stage.scene("So does a write that the person does not confirm")
        stage.says_yes = False
        unconfirmed = await stage.call("write_file", greeting)
        stage.expect_refusal(unconfirmed, "declined", "rules.tool_access.require_confirmation")
        stage.says_yes = True

        stage.scene("../escape.txt fails validation")
        stage.expect_refusal(await stage.call("write_file", {**greeting, "name": "../escape.txt"}), "invalid_arguments")
        stage.check(
            not handled.read_text() and not (scratch / "escape.txt").exists(), "no handler ran for any of these"
        )

        stage.scene("A confirmed write")
        stage.expect_result(await stage.call("write_file", greeting), "it ran")
        once = handled.read_text().split() == ["write_file"]
        stage.check(
            once and (files / "hello.txt").read_text() == "Hello!", "its handler ran once, and the file is there"
        )
