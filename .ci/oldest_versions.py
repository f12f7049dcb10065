"""Print pip constraints that pin each dependency to the floor that pyproject.toml gives it."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["plot"]:
    name, floor = requirement.split(",")[0].split(">=")
    print(f"{name}=={floor}")
print("pyarrow<19")  # The latest needs numpy 2, and does not tell pip so.
