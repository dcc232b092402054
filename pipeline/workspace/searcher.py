"""A program that searches files. It runs in the sandbox, where a pattern that never ends can be stopped.

Standard input holds the pattern, then the files' names, with NUL between them.
"""

import io
import os
import re
import sys

from config.decoding import SNIFFED_BYTES, decode, is_text

MAX_MATCHES = 200
MAX_LINE = 300
MAX_FILE_MB = 100


def main() -> None:
    pattern, *names = sys.stdin.buffer.read().split(b"\0")
    try:
        expression = re.compile(pattern.decode())
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"That is not a valid regular expression: {error}.")
    matches = 0
    for name in filter(lambda name: os.access(name, os.R_OK), names):
        with open(name, "rb") as file:  # noqa: PTH123
            if not is_text(start_of_file := file.read(SNIFFED_BYTES)):
                continue
            if os.fstat(file.fileno()).st_size > MAX_FILE_MB << 20:
                print(f"[{name.decode(errors='replace')} is over {MAX_FILE_MB} MB, and was not searched.]")
                continue
            text = decode(start_of_file + file.read()).text
            for number, row in enumerate(io.StringIO(text, newline=None), 1):
                line = row.removesuffix("\n")
                if found := expression.search(line):
                    if (matches := matches + 1) > MAX_MATCHES:
                        print(f"[More than {MAX_MATCHES} lines match. Narrow the search.]")
                        return
                    start = max(0, found.start() - MAX_LINE // 2) if len(line) > MAX_LINE else 0
                    print(f"{name.decode(errors='replace')}:{number}:{line[start : start + MAX_LINE]}")


if __name__ == "__main__":
    main()
