"""Users' text in plots."""


def literal(text: str) -> str:
    """Text as matplotlib must be given it, or it reads what is between dollar signs as mathematics."""
    return text.replace("$", r"\$")
