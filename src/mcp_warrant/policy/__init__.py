"""HushSpec: documents, matchers, evaluation and the built-in policies."""
