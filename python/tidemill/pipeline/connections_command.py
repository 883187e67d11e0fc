"""`tidemill connections`, which the executable hands over."""

import os
import sys

from tidemill.commands import Arguments, Result, answer
from tidemill.pipeline.arguments import parse, parser_for
from tidemill.pipeline.pipeline import Pipeline


def _list(given: Arguments, problems: list[str]) -> Result:
    first, *rest = given.names or [""]
    options = {"props": given.props, "home": given.home}
    if first.endswith(".py"):
        pipeline, names = Pipeline(first, **options), rest
    elif os.path.isdir(os.path.join(first, "conf")) and first:
        pipeline, names = Pipeline(folder=first, **options), rest
    else:
        pipeline, names = Pipeline(**options), given.names
    connections = pipeline.connections(*names, test=given.test)
    problems += [each["name"] for each in connections if each["problem"]]
    lines = []
    for each in connections:
        attributes = " ".join(f"{name}={value}" for name, value in each["attributes"].items())
        verdict = each["problem"] or ("ok" if given.test else "")
        lines.append(f"{each['name']}  {each['type'] or '?'}  {attributes}".rstrip())
        lines += [f"  {verdict}"] if verdict else []
    none = f"There are no connections in {os.path.join(pipeline.folder, 'conf')}."
    return {"connections": connections}, "\n".join(lines) or none


def main() -> int:
    parser = parser_for(
        "connections", "Lists a pipeline's connections, without secrets.", "pipeline.py --test"
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="[PIPELINE.py] NAME",
        help="The default is all of those in ./conf",
    )
    parser.add_argument("--test", action="store_true", help="Open and try each")
    given, problems = parse(parser), list[str]()
    status = answer(lambda: _list(given, problems), given.json)
    if problems:
        print(f"tidemill: these cannot be used: {', '.join(problems)}", file=sys.stderr)
    return status or int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
