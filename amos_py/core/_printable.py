"""A name from a user's file, without what a terminal would obey."""


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
