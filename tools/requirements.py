"""Print requirements from pyproject.toml, one to a line."""

import argparse
import sys
import tomllib
from pathlib import Path


def lowest(requirement: str) -> str:
    if ">=" not in requirement:
        sys.exit(f"{requirement} has no lowest version")
    return requirement.replace(">=", "==")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", help="extras to add to the dependencies")
    parser.add_argument("--build", action="store_true", help="the build's requirements instead")
    parser.add_argument("--lowest", action="store_true", help="pin each to the lowest version allowed")
    options = parser.parse_args()

    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    requirements = set(settings["project"]["dependencies"])
    for extra in options.extras:
        requirements.update(settings["project"]["optional-dependencies"][extra])
    if options.build:
        requirements = set(settings["build-system"]["requires"])
    for requirement in sorted(requirements):
        print(lowest(requirement) if options.lowest else requirement)


if __name__ == "__main__":
    main()
