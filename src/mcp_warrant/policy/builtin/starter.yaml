# What tools may do. A saved edit applies to the next call.
# Check it with `mcp-warrant policy check policy.yaml`; try a call with `mcp-warrant explain TOOL JSON`.
hushspec: "1.0.0"

# builtin:coding closes credentials (.env, keys, cloud logins), private hosts and dangerous commands.
# builtin:read-only also refuses every write. A block below replaces the built-in block of the same name.
extends: builtin:coding

rules:
  # ./ is the folder of warrant.yaml, ~/ your home. * matches within a name, ** across folders.
  path_allowlist:
    enabled: true
    read: ["./", "./**"]
    write: ["./", "./**"]

  # An entry is server/tool, or a tool's name alone.
  tool_access:
    block: []
    require_confirmation: []

  # To reach only some hosts, remove the # from these lines:
  # egress:
  #   allow: ["docs.python.org", "**.github.com"]
  #   default: block
