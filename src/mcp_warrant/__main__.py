from mcp_warrant.cli.app import main

main()
