import argparse
from pathlib import Path

from mcp_warrant.examples.crm.server import create_host

parser = argparse.ArgumentParser(description="An example CRM, as an MCP server on standard input and output.")
parser.add_argument("folder", type=Path, help="where its database and journal are kept")
create_host(parser.parse_args().folder).run()
