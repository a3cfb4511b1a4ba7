hushspec: "1.0.0"
name: owned-files
rules:
  forbidden_paths:
    patterns: ["**/.env"]
  tool_access:
    block: [deploy]
    require_confirmation: [write_file]
