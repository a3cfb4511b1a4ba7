"""Draft a tool's tier and effects from its definition alone: deterministic, offline, and with its reasons."""

from mcp_warrant.registry.drafting.drafter import Draft, draft
from mcp_warrant.registry.drafting.prompts import draft_prompt

__all__ = ["Draft", "draft", "draft_prompt"]
