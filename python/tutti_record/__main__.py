"""`tutti record` runs this file by its path, since the script's Python need not have tutti."""

import importlib.util
import sys
from pathlib import Path


def main() -> int:
    if sys.version_info[:2] < (3, 10):  # noqa: UP036 (this Python is the user's)
        sys.exit("tutti: record needs Python 3.10 or later")
    # Not through sys.path: the folder above may hold the packages of another Python.
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("tutti_record", folder / "__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)

    from tutti_record import _driver

    return _driver.main(sys.argv[1:])


sys.exit(main())
