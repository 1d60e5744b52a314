"""Numba's pages of complaint, cut down to the user's line and the cause."""

import linecache
import re
from pathlib import Path
from types import CodeType


class CompileError(TypeError):
    """A user's function cannot be compiled."""

    def __init__(self, cause: str, file: str, line: int) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.cause} ({Path(self.file).name}, line {self.line}{text and f': {text}'})"


_PLAINER = {
    r"No implementation of function .*?>>> (.*?)\n": "Numba has no {}",
    r"Untyped global name '(\w+)': .*? of <class '([\w.]+)'>": "Numba cannot read {}, a {}",
    r"(NameError: .*?)\n": "{}",
    r"Unknown attribute '(\w+)' of type object\(": "Numba cannot read the attribute {}",
    r"Cannot resolve setattr: \(object\(\w+\)\)\.(\w+)": "Numba cannot assign the attribute {}",
    r"Unknown attribute '(\w+)' of type (\w+)": "a compiled {1} has no attribute {0}",
    r"Use of unsupported (.*?)(?: found|\n)": "Numba does not support the {}",
}


def condensed(error: Exception, code: CodeType) -> CompileError:
    """For an error in compiling `code` itself."""
    text = re.sub(r"\x1b\[\d+m|Failed in \w+ mode pipeline \(.*\)\n", "", f"{error}\n").lstrip()
    cause = text.splitlines()[0] if text else repr(error)
    for pattern, plain in _PLAINER.items():
        if found := re.match(pattern, text, re.DOTALL):
            cause = plain.format(*found.groups())
            break
    lines = re.findall(rf'{re.escape(Path(code.co_filename).name)}(?:", line | \()(\d+)', text)
    return CompileError(
        cause[:200], code.co_filename, int(lines[0]) if lines else code.co_firstlineno
    )
