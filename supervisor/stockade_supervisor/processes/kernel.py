"""The Python session, as it runs in a sandbox. It suits Python 3.5 and later, and needs only the standard library.

It reads one JSON request a line, and answers with remarks, as `remarks.py` describes them.
"""

import ast
import base64
import contextlib
import importlib.machinery
import io
import json
import linecache
import os
import resource
import signal
import sys
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LONGEST_TEXT = 1 << 20
MOST_IMAGE_BYTES = 16 << 20
_PART = 3000


def _nothing() -> "list[Any]":
    """Python 3.5 cannot annotate a variable."""
    return []


class Plots:
    """Collects a cell's images. As a finder of modules, it makes `pyplot.show` do so."""

    def __init__(self) -> None:
        self.images, self._figures = _nothing(), _nothing()

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec:
            self._hook(spec.loader)
        return spec

    def _hook(self, loader: "Any") -> None:
        load = loader.exec_module

        def exec_module(module: "Any") -> None:
            load(module)
            module.show = lambda *_, **__: self.take_open_figures()

        loader.exec_module = exec_module

    def take_open_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot:
            figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
            pyplot.close("all")
            for figure in figures:
                self._draw(figure)

    def take_value(self, value: "Any") -> None:
        figures = sys.modules.get("matplotlib.figure")
        if figures and isinstance(value, figures.Figure):
            if value not in self._figures:
                self._draw(value)
        elif hasattr(type(value), "_repr_png_"):
            self._add(value._repr_png_())

    def _draw(self, figure: "Any") -> None:
        self._figures.append(figure)
        file = io.BytesIO()
        figure.savefig(file, format="png", bbox_inches="tight")
        self._add(file.getvalue())

    def _add(self, image: "Any") -> None:
        image = image[0] if isinstance(image, tuple) else image
        if not isinstance(image, bytes):
            return
        if sum(map(len, self.images)) + len(image) > MOST_IMAGE_BYTES:
            sys.stderr.write("An image was left out: a cell returns at most 16 MiB of them. Save it to a file.\n")
        else:
            self.images.append(image)

    def clear(self) -> None:
        self.images, self._figures = [], []


class Kernel:
    """Cells run in a `__main__` of their own, with stdin at its end."""

    def __init__(self, token: str) -> None:
        self._token, self._cells, self._busy, self._pid = token, 0, False, os.getpid()
        self._requests, self._outlets = os.fdopen(os.dup(0), "rb"), (os.dup(1), os.dup(2))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(io.FileIO(number, "w", False), "utf-8", "backslashreplace", write_through=True)
            for number in (1, 2)
        )
        self._own, self._main, self._plots = sys.modules["__main__"], types.ModuleType("__main__"), Plots()
        sys.modules["__main__"] = self._main
        sys.meta_path.insert(0, self._plots)
        sys.path.insert(0, "")
        sys.argv[:] = [""]

    def serve(self) -> None:
        self._say("ready " + str(self._pid))
        for line in self._requests:
            request = json.loads(line.decode())
            with contextlib.suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_RSS, (request["mark"], resource.getrlimit(resource.RLIMIT_RSS)[1]))
            signal.signal(signal.SIGUSR2, self._interrupt)
            self._say("begin " + request["id"])
            report = self._run(request["code"])
            if os.getpid() != self._pid:
                break
            text = json.dumps(report)
            for start in range(0, len(text), _PART):
                self._say("part " + text[start : start + _PART], 1)
            self._say("end {} {}".format(request["id"], int("error" in report)))
        # Threads that a cell has left must not keep the session alive.
        os._exit(0)

    def _run(self, code: str) -> "dict[str, Any]":
        self._cells += 1
        name, report = "<cell {}>".format(self._cells), dict(_nothing())
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        try:
            try:
                self._busy = True
                self._evaluate(code, name, report)
            finally:
                self._busy = False
        except BaseException as error:
            report["error"] = _described(error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        report["images"] = [base64.b64encode(image).decode() for image in self._plots.images]
        self._plots.clear()
        return report

    def _evaluate(self, code: str, name: str, report: "dict[str, Any]") -> None:
        tree = ast.parse(code, name)
        last = tree.body[-1] if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        del tree.body[len(tree.body) - bool(last) :]
        try:
            exec(compile(tree, name, "exec"), vars(self._main))
            value = last and eval(compile(ast.Expression(last.value), name, "eval"), vars(self._main))
        finally:
            self._plots.take_open_figures()
        if value is not None:
            report["text"] = _cut(repr(value))
            self._plots.take_value(value)

    def _interrupt(self, *_: "Any") -> None:
        if self._busy:
            raise KeyboardInterrupt

    def _say(self, text: str, streams: int = 2) -> None:
        for outlet in self._outlets[:streams]:
            os.write(outlet, "\x01{} {}\n".format(self._token, text).encode())


def _described(error: BaseException) -> "dict[str, str]":
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if frame.filename not in ("<string>", ast.__file__)]
    try:
        message = str(error)
    except Exception:
        message = ""
    return {"name": type(error).__name__, "message": _cut(message), "traceback": _cut("".join(told.format()))}


def _cut(text: str) -> str:
    text = text.encode("utf-8", "backslashreplace").decode()
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "[cut: {} characters in all]".format(len(text))


if __name__ == "__main__":
    Kernel(sys.argv[1]).serve()
