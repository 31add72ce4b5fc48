"""Shell completion of KEY=VALUE. It reads the config files alone, as importing the library takes seconds."""

import os
from pathlib import Path

import irlx.configs

_OTHERS = {f"reward={name}" for name in ("state", "state_action", "features")}
_OTHERS |= {f"metrics={name}" for name in ("evd", "transfer", "log_score", "starc")}


def _settings() -> list[str]:
    import yaml

    folder = Path(irlx.configs.__file__).parent
    words = {f"{key}=" for key in yaml.safe_load((folder / "run.yaml").read_bytes()) if key != "defaults"}
    for path in folder.glob("*/*.yaml"):
        group = path.parent.name
        words.add(f"{group}={path.stem}")
        if group != "experiment":
            words |= {f"{group}.{key}=" for key in yaml.safe_load(path.read_bytes()) if key != "name"}
    return sorted(words - {"demo=default"} | _OTHERS)


def step_past_equals() -> None:
    """After `key=`, Bash calls the equals sign the word to complete, though it completes what follows it."""
    if os.environ.get("_IRLX_COMPLETE") == "complete_bash":
        words = os.environ["COMP_WORDS"].split()[: int(os.environ["COMP_CWORD"]) + 1]
        if words[int(os.environ["COMP_CWORD"]) :] == ["="]:
            os.environ.update(COMP_WORDS="\n".join(words), COMP_CWORD=str(len(words)))


def complete_setting(incomplete: str) -> list[str]:
    """Keys, and after the equals sign or a comma, the options of a group."""
    key, equals, values = incomplete.partition("=")
    before = os.environ.get("COMP_WORDS", "").split()[: int(os.environ.get("COMP_CWORD", 0))]
    if before[-1:] == ["="]:  # Bash makes three words of key=value, and wants the last one completed
        key, values = before[-2], incomplete
    elif not equals:
        return sorted({word.partition("=")[0] + "=" for word in _settings() if word.startswith(key)})
    last = values.rpartition(",")[2]
    options = [word.partition("=")[2] for word in _settings() if word.startswith(f"{key}={last}")]
    return [incomplete.removesuffix(last) + option for option in options if option]
