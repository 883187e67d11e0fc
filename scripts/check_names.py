"""Fails if a name that is private to one C++ file means something else nearby.

A part's files are compiled together, where such a name could overload or hide the other silently.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

# As in cmake/Parts.cmake.
KEPT_APART = re.compile(r"foreach_target\.h|^using namespace", re.M)
PRIVATE = re.compile(r"^namespace \{\n(.*?)^\}  // namespace$", re.S | re.M)
# As clang-format lays them out: at the start of a line.
DECLARATION = re.compile(
    r"^(?:(?:struct|class|enum class|enum|using(?! namespace)) (?:\w+::)*(\w+)"
    r"|(?!namespace|template|using)[A-Za-z\[][^=(\n]*?[ &*](\w+)(?:\(| =|\{|\[)).*",
    re.M,
)


def declared(text: str) -> set[tuple[str, str]]:
    return {(found[1] or found[2], found[0]) for found in DECLARATION.finditer(text)}


def clashes(part: Path) -> list[str]:
    headers = [*part.glob("*.h"), *Path("src/base").glob("*.h")]
    public = {name: header for header in headers for name, _ in declared(header.read_text())}
    meanings: dict[str, dict[object, Path]] = defaultdict(dict)
    for source in sorted(part.glob("*.cc")):
        text = source.read_text()
        if not KEPT_APART.search(text):
            for name, line in declared("".join(PRIVATE.findall(text))):
                meanings[name][line if line.startswith("using") else source] = source
    found = []
    for name, sources in meanings.items():
        files = [*sources.values(), *([public[name]] if name in public else [])]
        if len(files) > 1:
            found.append(f"Rename one `{name}`: {', '.join(map(str, files))}")
    return found


parts = [*Path("src").iterdir(), *(path for path in Path("tests").iterdir() if path.name != "fuzz")]
sys.exit("\n".join(clash for part in sorted(parts) for clash in clashes(part)) or None)
