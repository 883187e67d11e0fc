"""The options that `tidemill run` and `tidemill connections` share."""

import argparse

from tidemill.commands import Arguments, Parser


def parser_for(command: str, description: str, example: str) -> Parser:
    parser = Parser(
        prog=f"tidemill {command}",
        description=description,
        epilog=f"Example:\n  tidemill {command} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--props", action="append", default=[], metavar="K=V", help="Settings, over the files'")
    add("--home", metavar="DIR", help="The default is $TIDEMILL_HOME, or .tidemill")
    add("--json", action="store_true", help="Print one JSON object")
    add("--quiet", action="store_true", help="Show no progress")
    return parser


def parse(parser: Parser) -> Arguments:
    """Of the words in `names`, those with an = are more `props`."""
    given, unknown = parser.parse_known_intermixed_args()
    # A value may be a secret, so none is repeated.
    if unknown:
        parser.error(f"there is no option {unknown[0].partition('=')[0]}")
    if not all("=" in each for each in given.props):
        parser.error("--props takes name=value")
    is_prop = {name: "=" in name and bool(given.props) for name in given.names}
    pairs = [each.partition("=") for each in (*given.props, *filter(is_prop.get, given.names))]
    given.props = {name.strip(): value for name, _, value in pairs}
    given.names = [name.partition("=")[0] for name in given.names if not is_prop[name]]
    return given
