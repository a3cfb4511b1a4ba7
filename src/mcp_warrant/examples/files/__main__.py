import argparse
from pathlib import Path

from mcp_warrant.examples.files.server import create_host

parser = argparse.ArgumentParser(
    description="Files in a private folder, as an MCP server on standard input and output."
)
parser.add_argument("folder", type=Path, help="where the files and the journal are kept")
create_host(parser.parse_args().folder).run()
