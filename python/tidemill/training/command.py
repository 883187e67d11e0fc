"""The command line, for the commands that meet a network. The executable hands them over."""

import os
import signal
import sys

from tidemill._engine import native
from tidemill.training.maker import Maker

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with Maker() as maker:
        sys.exit(native.run_command_line([os.fsencode(word) for word in sys.argv[1:]], maker))
