"""A pipeline from a file, or from classes in a notebook."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tidemill.pipeline.connection_types  # noqa: F401
from tidemill._engine import Error, native
from tidemill.data import Path, path_text
from tidemill.pipeline import history
from tidemill.pipeline.cache import Cache
from tidemill.pipeline.config import Config
from tidemill.pipeline.connections import Connections
from tidemill.pipeline.context import RunDate, Surroundings
from tidemill.pipeline.drawing import Drawing
from tidemill.pipeline.failures import Failure, explained, for_the_caller
from tidemill.pipeline.graph import Graph, Kind, is_own_module
from tidemill.pipeline.index import Index
from tidemill.pipeline.progress import Progress
from tidemill.pipeline.project import load_file
from tidemill.pipeline.runner import Run, Runner
from tidemill.times import Duration, Time, duration_of


def _modules_in(namespace: Mapping[str, Any]) -> Iterator[Kind]:
    """Also those that a loop has put in a list or a dict."""
    for value in list(namespace.values()):
        members = value.values() if type(value) is dict else value if type(value) is list else ()
        yield from filter(is_own_module, (value, *members))


class Pipeline:
    """`source` is a Python file, which each call loads afresh, or else the modules to run.

    The conf folder is beside the file, or in the working directory, or in `folder`.
    """

    def __init__(
        self,
        *source: Any,
        props: Mapping[str, object] | None = None,
        home: Path | None = None,
        folder: Path | None = None,
    ) -> None:
        self.classes: tuple[Any, ...] = source
        self.file: str | None = None
        if len(source) == 1 and isinstance(source[0], str | os.PathLike):
            self.file, self.classes = os.path.abspath(path_text(source[0])), ()
        elif not all(map(is_own_module, source)):
            raise TypeError("give the path of a pipeline's file, or its modules' classes")
        elif source and os.path.isfile(file := source[0]._defined_at[0]):
            # A notebook's cells may have files too, but their module has none.
            own = getattr(sys.modules.get(self.classes[0].__module__), "__file__", None)
            self.file = os.path.abspath(file) if own == file else None
        beside = os.path.dirname(self.file) if self.file else os.getcwd()
        self.folder = os.path.abspath(path_text(folder)) if folder else beside
        self.home = os.path.abspath(native.home_folder(path_text(home) if home else None))
        if "://" in native.home_folder(path_text(home) if home else None):
            raise Error("home must be a local folder")
        self.props = dict(props or {})
        self._cache = Cache(os.path.join(self.home, "pipelines"))

    @contextlib.contextmanager
    def _loaded(self) -> Iterator[tuple[Graph, Config]]:
        """Errors leave it without secrets."""
        config = Config(self.folder, self.props)
        try:
            try:
                graph = self._graph()
            except (Exception, SystemExit) as error:
                raise explained(error) from error
            yield graph, config
        except Error as error:
            failure = for_the_caller(
                error if isinstance(error, Failure) else Failure(error), config.scrubbed
            )
        else:
            return
        raise failure from failure.__cause__

    def _graph(self) -> Graph:
        if self.file and not self.classes:
            if not os.path.isfile(self.file):
                raise Error(f"{self.file}: no such file")
            return Graph(_modules_in(vars(load_file(self.file))))
        homes = [vars(sys.modules[name]) for name in {kind.__module__ for kind in self.classes}]
        return Graph(self.classes, [kind for names in homes for kind in _modules_in(names)])

    def _index(self, config: Config, writes: bool) -> contextlib.closing[Index]:
        place = os.path.relpath(self.file, os.path.dirname(self.home)) if self.file else ""
        name = config.get("pipeline.name") or place
        return contextlib.closing(Index(self._cache.folder, name, writes))

    def _targets(self, graph: Graph, modules: tuple[Kind | str, ...]) -> list[Kind]:
        if targets := [*map(graph.find, modules or self.classes)] or graph.ends():
            return targets
        raise Error(f"{self.file or 'the pipeline'} has no modules")

    def run(
        self,
        *modules: Kind | str,
        date: Time | None = None,
        force: bool = False,
        dry_run: bool = False,
        jobs: int | None = None,
        quiet: bool = False,
    ) -> Run:
        """Brings these modules up to date, or else all outputs, with those that they require."""
        if jobs is not None and jobs < 1:
            raise Error("jobs must be 1 or more")
        with self._loaded() as (graph, config), contextlib.ExitStack() as stack:
            targets = self._targets(graph, modules)
            edges = graph.needed_for(targets)
            progress = Progress(len(edges), quiet)
            when = RunDate.of(date)
            if not dry_run:
                stack.enter_context(self._cache.in_use(lambda: progress.waiting("The cache")))
            index = stack.enter_context(self._index(config, writes=not dry_run))
            connections = stack.enter_context(contextlib.closing(Connections(config, self.home)))
            around = Surroundings(config, connections, when, index, self._cache, force, dry_run)
            runner = Runner(edges, targets, around)
            runner.check()
            if dry_run:
                runner.plan()
            else:
                runner.run(jobs or max(len(os.sched_getaffinity(0)), 2), progress)
                for name in self.props.keys() - around.used - {"pipeline.name"}:
                    if name in config.settings and not name.startswith("con."):
                        around.notes.append(f"No module of this run read the setting {name}")
            for note in around.notes:
                progress.note(note)

        def load(module: Kind | str) -> Any:
            step = runner.steps.get(graph.find(module).__name__)
            if step is None or dry_run:
                raise Error(f"this run did not make {graph.find(module).__name__}")
            if step.has_result:
                return step.value()
            if step.is_target:
                raise Error(f"{step.name} is an output, and has no result")
            return self.run(step.name, date=when.value, quiet=True)[step.name]

        return runner.summary(load)

    def graph(self, *modules: Kind | str) -> Drawing:
        """It shows itself in a notebook."""
        with self._loaded() as (graph, _):
            return Drawing(graph.needed_for(self._targets(graph, modules)))

    def history(self, module: Kind | str | None = None, most: int = 100) -> list[dict[str, Any]]:
        """Its runs, or those in which `module` ran or failed, the latest first."""
        with self._loaded() as (graph, config), self._index(config, writes=False) as index:
            if module is None:
                return history.runs(index, most)
            return history.module_runs(index, graph.find(module).__name__, most)

    def trainings(self, date: str) -> list[dict[str, Any]]:
        """The report of each model that its modules last trained for a run's `date`."""
        with self._loaded() as (_, config), self._index(config, writes=False) as index:
            return history.trainings(index, date)

    def prune(self, older_than: Duration) -> dict[str, int]:
        """Deletes results that no run has used for so long, but for each module's latest."""
        before = time.time() - duration_of("the age", older_than) / 1000
        progress = Progress(1, quiet=False)
        with (
            self._loaded() as (graph, config),
            self._cache.in_use(lambda: progress.waiting("The cache"), alone=True),
            self._index(config, writes=True) as index,
        ):
            return self._cache.prune(index.prune(before, graph.named))

    @contextlib.contextmanager
    def connected(self, kind: str) -> Iterator[list[Any]]:
        """Its connections of this type, opened."""
        with (
            self._loaded() as (_, config),
            contextlib.closing(Connections(config, self.home)) as connections,
        ):
            own = [
                name
                for name in connections.names
                if connections.get(name, lenient=True).type == kind
            ]
            yield [*map(connections.open, own)]

    def connections(self, *names: str, test: bool = False) -> list[dict[str, Any]]:
        """Each with its attributes, but for secrets, and with its `problem` or None."""
        with self._loaded() as (_, config):
            connections = Connections(config, self.home)
            return [connections.describe(name, test) for name in names or connections.names]


def run(
    source: Path | Kind,
    *modules: Any,
    props: Mapping[str, object] | None = None,
    home: Path | None = None,
    **options: Any,
) -> Run:
    """As `tidemill run`: a file and perhaps names of its modules, or else modules' classes."""
    if isinstance(source, type):
        return Pipeline(source, *modules, props=props, home=home).run(**options)
    return Pipeline(source, props=props, home=home).run(*modules, **options)
