"""The YAML files that come with rkmflow."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside the package once it is installed from a wheel, and beside it in a clone."""


def shipped_text(name: str) -> str:
    return (CONF / f"{name}.yaml").read_text("utf-8")


def names_in(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def default_choices() -> dict[str, str]:
    """What each group is unless the user chooses another."""
    import yaml

    entries = yaml.safe_load(shipped_text("config"))["defaults"]
    return {group: name for entry in entries if isinstance(entry, dict) for group, name in entry.items()}
