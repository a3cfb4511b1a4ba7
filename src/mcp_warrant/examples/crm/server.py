"""The CRM's tools."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mcp_warrant import Host, ToolError
from mcp_warrant.examples.crm.database import ContactFrozen, Database, NotFound, Page, Record, Stage

ContactId = Annotated[int, Field(ge=1, le=2**53, description="As list_contacts gives it.")]
Tag = Annotated[str, Field(min_length=1, max_length=50)]


@contextmanager
def _telling_what_is_missing() -> Iterator[None]:
    try:
        yield
    except NotFound as missing:
        raise ToolError(str(missing)) from None


def create_host(folder: Path, clock: Callable[[], float] = time.time) -> Host:
    folder.mkdir(parents=True, exist_ok=True)
    crm = Database(folder / "crm.db")
    host = Host("crm", state=folder / "state", expose_audit=True, floor=ContactFrozen, clock=clock)

    @_telling_what_is_missing()
    def who(arguments: dict[str, Any]) -> str:
        found = crm.record(arguments["contact_id"])
        holds = f"Notes: {len(found.notes)}. Tags: {', '.join(found.tags) or 'none'}."
        return f"Contact {found.id} is {found.name} of {found.company}, now in {found.stage}. {holds}"

    @host.tool(tier="read")
    def list_contacts(
        stage: Stage | None = None,
        after: Annotated[int, Field(ge=0, le=2**53, description="The previous page's next_after.")] = 0,
        limit: Annotated[int, Field(ge=1, le=200)] = 50,
    ) -> Page:
        """List contacts by id, one page at a time."""
        return crm.page(after, limit, stage)

    @host.tool(tier="read")
    @_telling_what_is_missing()
    def get_contact(contact_id: ContactId) -> Record:
        """One contact, with their tags and notes."""
        return crm.record(contact_id)

    @host.tool(tier="reversible", sentence="Add the note “{text}” to contact {contact_id}?")
    @_telling_what_is_missing()
    def add_note(contact_id: ContactId, text: Annotated[str, Field(min_length=1, max_length=10_000)]) -> None:
        """Add a note to a contact."""
        crm.add_note(contact_id, text)

    @host.tool(tier="reversible", sentence="Tag contact {contact_id} with “{tag}”?")
    @_telling_what_is_missing()
    def add_tag(contact_id: ContactId, tag: Tag) -> None:
        """Tag a contact."""
        crm.add_tag(contact_id, tag)

    @host.tool(tier="destructive", sentence="Change the stage of contact {contact_id} to {stage}?", preview=who)
    @_telling_what_is_missing()
    def change_stage(contact_id: ContactId, stage: Stage) -> None:
        """Move a contact to another stage. Closed-Lost-DNC freezes the contact for good."""
        crm.change_stage(contact_id, stage)

    @host.tool(tier="destructive", sentence="Remove the tag “{tag}” from contact {contact_id}?", preview=who)
    @_telling_what_is_missing()
    def remove_tag(contact_id: ContactId, tag: Tag) -> None:
        """Remove a tag from a contact."""
        crm.remove_tag(contact_id, tag)

    @host.tool(tier="destructive", sentence="Delete contact {contact_id}, with their notes and tags?", preview=who)
    @_telling_what_is_missing()
    def delete_contact(contact_id: ContactId) -> None:
        """Delete a contact, with their notes and tags."""
        crm.delete(contact_id)

    return host
