"""Sets one value in the text of warrant.yaml and leaves every other character, comments included, as it was."""

import json
import re
from collections.abc import Sequence

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.strict_json import Json
from mcp_warrant.yaml_file import parse_yaml

_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z_/][A-Za-z0-9_./-]*")
_QUOTED_OR_COMMENT = re.compile(r""""(?:[^"\\]++|\\.)*+"|'[^']*+'|(?<=\s)(#[^\r\n]*)""")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


def with_value(text: str, keys: Sequence[str], value: Json) -> str:
    """`text` holds a mapping. The mappings on the way to `keys` are added where they are missing."""
    body = text.removeprefix("\ufeff")
    edited = _Editor(body).set(YAML(typ="safe", pure=True).compose(body), keys, value)
    if _data(edited) != _merged(_data(body), keys, value):
        raise ConfigError(f"the layout of the config does not allow {'.'.join(keys)} to be set; set it yourself")
    return text.removesuffix(body) + edited


def _data(text: str) -> Json:
    try:
        return parse_yaml(text, "").data
    except ConfigError:
        return None


def _merged(data: Json, keys: Sequence[str], value: Json) -> Json:
    members = data if isinstance(data, dict) else {}
    return {**members, keys[0]: _merged(members.get(keys[0]), keys[1:], value)} if keys else value


class _Editor:
    def __init__(self, text: str) -> None:
        self._text, self._newline = text, "\r\n" if "\r\n" in text else "\n"

    def set(self, mapping: MappingNode, keys: Sequence[str], value: Json) -> str:
        key, old = next(((key, old) for key, old in mapping.value if key.value == keys[0]), (None, None))
        if keys[1:] and isinstance(old, MappingNode) and old.value:
            return self.set(old, keys[1:], value)
        value = _merged(None, keys[1:], value)
        if key is None or old is None:
            return self._add(mapping, keys[0], value)
        if mapping.flow_style:
            return self._splice(old.start_mark.index, old.end_mark.index, json.dumps(value))
        return self._replace(key, old, value)

    def _add(self, mapping: MappingNode, key: str, value: Json) -> str:
        last_key, last_value = mapping.value[-1]
        end = self._end(last_key, last_value)
        if mapping.flow_style:
            # JSON, so that a config which is JSON stays so.
            return self._splice(end, end, f", {json.dumps(key)}: {json.dumps(value)}")
        end = self._end_of_line(end)
        return self._splice(end, end, self._block({key: value}, last_key.start_mark.column))

    def _replace(self, key: Node, old: Node, value: Json) -> str:
        indent = key.start_mark.column + 2
        after_colon = self._text.index(":", key.end_mark.index) + 1
        line_end = self._end_of_line(self._end(key, old))
        comments = filter(None, _QUOTED_OR_COMMENT.findall(self._text, after_colon, line_end))
        kept = (self._newline + " " * indent).join(f"  {comment}" for comment in comments)
        new = kept + self._block(value, indent) if _needs_block(value) else f" {_inline(value)}{kept}"
        return self._splice(after_colon, line_end, new)

    def _end(self, key: Node, node: Node) -> int:
        """Of a value. The parser lets a block, or an empty value, run on over the comments that follow it."""
        while isinstance(node, CollectionNode) and not node.flow_style:
            key, node = node.value[-1] if isinstance(node, MappingNode) else (key, node.value[-1])
        is_empty = isinstance(node, ScalarNode) and not node.value and not node.style
        return len(self._text[: (key if is_empty else node).end_mark.index].rstrip())

    def _end_of_line(self, position: int) -> int:
        rest = _REST_OF_LINE.match(self._text, position)
        return rest.end() if rest else position

    def _block(self, value: Json, indent: int) -> str:
        start = self._newline + " " * indent
        if isinstance(value, list):
            return "".join(f"{start}- {_inline(item)}" for item in value)
        return "".join(
            f"{start}{_inline(key)}:" + (self._block(item, indent + 2) if _needs_block(item) else f" {_inline(item)}")
            for key, item in value.items()
        )

    def _splice(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]


def _needs_block(value: Json) -> bool:
    return bool(value) and (isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)))


def _inline(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
