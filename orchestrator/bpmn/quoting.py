"""How a message about a model shows what its author wrote."""


def quoted(text: str) -> str:
    """On one line, and short."""
    line = " ".join(text[:200].split())
    return f'"{line[:77]}..."' if len(line) > 80 else f'"{line}"'
