"""Checks of arguments. As in HCCL, even a wrong type is a ValueError."""

MAX_NAME_BYTES = 127
MAX_INDEX = 0xFFFFFFFF


def check_name(group: object) -> None:
    if not isinstance(group, str) or "\0" in group or not 0 < len(group) <= MAX_NAME_BYTES:
        raise ValueError(f"group must be a str of 1 to {MAX_NAME_BYTES} characters, not {group!r}")


def check_int(name: str, value: object, least: int = 0, most: int = MAX_INDEX) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise ValueError(f"{name} must be an int from {least} to {most}, not {value!r}")


def check_list(name: str, value: object) -> None:
    if not isinstance(value, list) or not value:
        raise ValueError(f"{name} must be a list that is not empty, not {value!r}")
