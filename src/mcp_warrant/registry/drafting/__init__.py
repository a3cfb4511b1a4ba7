"""Draft a tool's tier and effects from its definition alone: deterministic, offline, and with its reasons."""

from mcp_warrant.registry.drafting.drafter import Draft, draft, draft_prompt

__all__ = ["Draft", "draft", "draft_prompt"]
