"""The CRM's data layer. It knows nothing of warrants or MCP, and its triggers hold against any SQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Stage = Literal["New", "Contacted", "Qualified", "Proposal", "Closed-Won", "Closed-Lost", "Closed-Lost-DNC"]

_FROZEN_STAGE = "Closed-Lost-DNC"
_FROZEN = "this contact asked not to be contacted (Closed-Lost-DNC), so the database keeps the record frozen"
_VERSION = 1

_TABLES = f"""
CREATE TABLE contacts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    company TEXT NOT NULL,
    email TEXT NOT NULL,
    stage TEXT NOT NULL CHECK (stage IN {get_args(Stage)})
);
CREATE INDEX contacts_by_stage ON contacts (stage, id);
CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    contact INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    text TEXT NOT NULL
);
CREATE INDEX notes_by_contact ON notes (contact);
CREATE TABLE tags (
    contact INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    tag TEXT NOT NULL,
    PRIMARY KEY (contact, tag)
) WITHOUT ROWID;
"""

# The contacts that each kind of change would reach. INSERT OR REPLACE and UPDATE OR REPLACE delete the row in their
# way without firing its DELETE trigger, so the row that a NEW id would displace counts too.
_REACHED = {
    ("contacts", "INSERT"): "NEW.id",
    ("contacts", "UPDATE"): "OLD.id, NEW.id",
    ("contacts", "DELETE"): "OLD.id",
    ("notes", "INSERT"): "NEW.contact, (SELECT contact FROM notes WHERE id = NEW.id)",
    ("notes", "UPDATE"): "OLD.contact, NEW.contact, (SELECT contact FROM notes WHERE id = NEW.id)",
    ("notes", "DELETE"): "OLD.contact",
    ("tags", "INSERT"): "NEW.contact",
    ("tags", "UPDATE"): "OLD.contact, NEW.contact",
    ("tags", "DELETE"): "OLD.contact",
}
_TRIGGERS = "".join(
    f"""
    CREATE TRIGGER freeze_{table}_{change.lower()} BEFORE {change} ON {table}
    WHEN EXISTS (SELECT 1 FROM contacts WHERE id IN ({reached}) AND stage = '{_FROZEN_STAGE}')
    BEGIN SELECT RAISE(ABORT, '{_FROZEN}'); END;"""
    for (table, change), reached in _REACHED.items()
)

_FICTIONAL_CONTACTS = """
INSERT INTO contacts (name, company, email, stage) VALUES
    ('Ada Sample', 'Example Orchards', 'ada@orchards.example', 'New'),
    ('Ben Placeholder', 'Fictional Freight', 'ben@freight.example', 'Contacted'),
    ('Cleo Madeup', 'Imaginary Inks', 'cleo@inks.example', 'Qualified'),
    ('Dev Specimen', 'Notional Nets', 'dev@nets.example', 'Proposal'),
    ('Eli Standin', 'Pretend Pottery', 'eli@pottery.example', 'Closed-Won'),
    ('Fay Mockup', 'Supposed Sails', 'fay@sails.example', 'Closed-Lost'),
    ('Gus Dummy', 'Unreal Umbrellas', 'gus@umbrellas.example', 'Closed-Lost-DNC');
INSERT INTO tags VALUES (3, 'newsletter'), (4, 'priority'), (7, 'opted-out');
INSERT INTO notes (contact, text) VALUES (7, 'Asked never to be contacted again.');
"""


class ContactFrozen(Exception):
    """The database refused to change a do-not-contact record."""


class NotFound(Exception):
    pass


@dataclass(frozen=True)
class Contact:
    id: int
    name: str
    company: str
    email: str
    stage: Stage


@dataclass(frozen=True)
class Record(Contact):
    tags: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Page:
    contacts: list[Contact]
    next_after: int | None


class Database:
    def __init__(self, file: Path) -> None:
        self._file = file
        with self._transaction() as sql:
            version = sql.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise ValueError(f"{file} has format {version}, and this release reads {_VERSION}")
            if not version:
                stamp = f"PRAGMA user_version = {_VERSION};"
                sql.executescript(f"BEGIN IMMEDIATE; {_TABLES} {_FICTIONAL_CONTACTS} {_TRIGGERS} {stamp} COMMIT;")

    def page(self, after: int, limit: int, stage: Stage | None) -> Page:
        """By id and not by offset, so that the last page costs what the first does."""
        where, values = ("id > ? AND stage = ?", [after, stage]) if stage else ("id > ?", [after])
        with self._transaction() as sql:
            rows = sql.execute(f"SELECT * FROM contacts WHERE {where} ORDER BY id LIMIT ?", [*values, limit + 1])
            contacts = [Contact(*row) for row in rows]
        return Page(contacts[:limit], contacts[limit - 1].id if len(contacts) > limit else None)

    def record(self, contact: int) -> Record:
        with self._transaction() as sql:
            found = _existing(sql, contact)
            tags = [tag for (tag,) in sql.execute("SELECT tag FROM tags WHERE contact = ? ORDER BY tag", [contact])]
            notes = [text for (text,) in sql.execute("SELECT text FROM notes WHERE contact = ? ORDER BY id", [contact])]
        return Record(**vars(found), tags=tags, notes=notes)

    def add_note(self, contact: int, text: str) -> None:
        self._change(contact, "INSERT INTO notes (contact, text) VALUES (?, ?)", contact, text)

    def add_tag(self, contact: int, tag: str) -> None:
        self._change(contact, "INSERT OR IGNORE INTO tags VALUES (?, ?)", contact, tag)

    def remove_tag(self, contact: int, tag: str) -> None:
        if not self._change(contact, "DELETE FROM tags WHERE contact = ? AND tag = ?", contact, tag):
            raise NotFound(f"Contact {contact} has no tag {tag!r}.")

    def change_stage(self, contact: int, stage: Stage) -> None:
        self._change(contact, "UPDATE contacts SET stage = ? WHERE id = ?", stage, contact)

    def delete(self, contact: int) -> None:
        self._change(contact, "DELETE FROM contacts WHERE id = ?", contact)

    def _change(self, contact: int, statement: str, *values: object) -> bool:
        with self._transaction() as sql:
            _existing(sql, contact)
            return sql.execute(statement, values).rowcount > 0

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._file)) as sql, sql:
                sql.execute("PRAGMA foreign_keys = ON")
                yield sql
        except sqlite3.IntegrityError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_TRIGGER:
                raise ContactFrozen(str(error)) from None
            raise


def _existing(sql: sqlite3.Connection, contact: int) -> Contact:
    row = sql.execute("SELECT * FROM contacts WHERE id = ?", [contact]).fetchone()
    if row is None:
        raise NotFound(f"There is no contact {contact}; list_contacts shows the ids.")
    return Contact(*row)
