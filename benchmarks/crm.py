"""A page of the CRM example's `list_contacts`, over stdio, with many contacts and with a tenth as many."""

import sqlite3
import sys
from contextlib import closing

from benchmarks.figures import CONSTANT, growth, in_turns
from benchmarks.rig import Client, Rig
from mcp_warrant.examples.crm.database import Database


def paging(sizes):
    with Rig() as rig:
        servers = {count: (_serve(rig, count), count) for count in sizes.contacts}
        yield growth(
            "The last page of 50, by contacts", in_turns(servers, _last_page, sizes.rounds, sizes.calls), CONSTANT
        )


def _serve(rig, count):
    folder = rig.folder()
    Database(folder / "crm.db")
    contacts = ((f"Person {n}", f"Company {n}", f"person{n}@company.example") for n in range(count))
    with closing(sqlite3.connect(folder / "crm.db")) as sql, sql:
        sql.executemany("INSERT INTO contacts (name, company, email, stage) VALUES (?, ?, ?, 'New')", contacts)
    return rig.enter_context(Client([sys.executable, "-m", "mcp_warrant.examples.crm", folder]))


def _last_page(server):
    client, count = server
    return client.latency(("list_contacts", {"stage": "New", "after": count - 50}))
