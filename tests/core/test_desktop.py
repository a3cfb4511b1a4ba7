import pytest

from mcp_warrant.core import desktop


@pytest.mark.parametrize(
    ("name", "input_type", "channel", "only_observes"),
    [
        ("left_click", "mouse", None, False),
        ("doubleTap", "touch", None, False),
        ("TYPE-TEXT", "keyboard", None, False),
        ("paste", "keyboard", "remote.clipboard", False),
        ("get_mouse_position", None, None, True),
        ("get_keyboard_layout", None, None, True),
        ("find_and_click", "mouse", None, False),
        ("wait_then_tap", "touch", None, False),
        ("get_and_paste", "keyboard", "remote.clipboard", False),
        ("find_wheel", "mouse", None, False),
        ("readClipboard", None, "remote.clipboard", True),
        ("file_upload", None, "remote.file_transfer", False),
        ("set_volume", None, "remote.audio", False),
        ("mount", None, "remote.drive_mapping", False),
        ("clicker_keyring", None, None, False),
        ("x_" * 100 + "screenshot", None, None, False),
    ],
)
def test_an_action_is_known_by_the_whole_words_of_its_name(name, input_type, channel, only_observes):
    found = desktop.input_type(name), desktop.channel(name), desktop.only_observes(name)
    assert found == (input_type, channel, only_observes)
