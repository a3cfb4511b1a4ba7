"""Tool definitions, written briefly."""

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
TEXTS = {"type": "array", "items": TEXT}


def tool(name, about="", hints=None, optional=(), /, **arguments):
    """An argument is given as its schema, or as the description of a string."""
    schemas = {key: {**TEXT, "description": it} if isinstance(it, str) else it for key, it in arguments.items()}
    schema = {"type": "object", "properties": schemas, "required": [key for key in schemas if key not in optional]}
    return {"name": name, "description": about, "inputSchema": schema, "annotations": hints or {}}


def list_of(**members):
    return {"type": "array", "items": {"type": "object", "properties": members}}
