"""The `well-spark` command."""

import argparse
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from well_spark.commands import listing
from well_spark.core.errors import MAX_LISTED, InputError
from well_spark.pipeline.failure import explain

if TYPE_CHECKING:
    from well_spark.model.detectors import Detectors

_MOST_NAMED = 50

# Commands import what they need when they run, so that help and mistakes are answered at once.
CONFIG_COMMANDS = {
    "run": "do every stage, from reading the inputs to the report",
    "check": "say what a run would read, match and need, from a sample and without training",
    "extract": "encode video, image and sound files as features",
    "match": "find the concepts in titles, descriptions, tags and subtitles",
    "pool": "store each item's features",
    "train": "train a detector for each concept",
    "score": "score the items with the detectors",
    "evaluate": "measure the scores and tags against `truth`",
    "report": "write report.html",
    "search": "find the best items for a query, such as `dog AND beach NOT car`",
    "explain": "say why an item has its tags",
    "diff": "count the tags that this output has gained and lost against another",
    "duplicates": "write the groups of copies to a .csv, .jsonl or .parquet file",
    "review": "serve a local page on which you label the items that would help most",
    "judge": "have a vision-language model answer questions, and update the detectors and scores",
    "export": "write each item's tags to a .csv, .jsonl or .parquet file",
    "candidates": "learn from captions that name several things",
    "compare": "train several methods on the same labels, and compare them against `truth`",
    "sync": "send MLflow what a run could not",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options, late = parser().parse_known_args(arguments)
    if late and (not hasattr(options, "overrides") or any(word.startswith("-") for word in late)):
        parser().error(f"unrecognized arguments: {' '.join(late)}")
    if late:  # argparse does not see overrides that follow a flag
        options.overrides = [*options.overrides, *late]
    if options.command in ("search", "explain"):
        _separate_query(options)
    log, handler = logging.getLogger("well_spark"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # After a call that is cut short, py4j stays usable only if the cause was a KeyboardInterrupt.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger().addFilter(_is_no_interruption)
    try:
        for line in options.action(options):
            print(line, flush=True)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        failure = explain(error)
        print(f"error: {failure.message}", file=sys.stderr)
        return failure.status
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0


def _separate_query(options: argparse.Namespace) -> None:
    """Tells a query or concept, which may be absent or follow a flag, from overrides, which start with a key."""
    from well_spark.config.schema import Config

    def is_override(word: str) -> bool:
        return "=" in word and re.split("[.=]", word)[0] in Config.model_fields

    words = [*([] if options.query is None else [options.query]), *options.overrides]
    options.query = words.pop(0) if words and not is_override(words[0]) else None
    options.overrides = [*words, *filter(is_override, options.like)]
    options.like = [word for word in options.like if not is_override(word)]


def _is_no_interruption(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is KeyboardInterrupt)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(version("well-spark"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="well-spark", description="Train concept detectors from uploaders' text.")
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    for name, purpose in CONFIG_COMMANDS.items():
        command = add(name, purpose)
        command.add_argument("config", metavar="CONFIG.yaml")
        if name == "search":
            command.add_argument(
                "query", nargs="?", metavar="QUERY", help="concepts or other words, with AND, OR, NOT and brackets"
            )
            command.add_argument(
                "--like", nargs="+", action="extend", default=[], metavar="ID_OR_FILE", help="find items like these"
            )
            command.add_argument("--where", metavar="CONDITION", help="an SQL filter on the metadata's columns")
            command.add_argument(
                "--min-probability", type=float, default=0.0, metavar="P", help="list no item below this"
            )
            _add_listing_options(command, 10, "items")
        if name == "explain":
            command.add_argument("id", metavar="ID", help="the item. Put -- before an id that starts with a hyphen")
            command.add_argument("query", nargs="?", metavar="CONCEPT", help="the one concept to explain")
            command.set_defaults(like=[])
            _add_listing_options(command, 5, "concepts beyond its tags")
        if name == "diff":
            command.add_argument("other", metavar="OTHER_OUTPUT", help="an output folder, or its config")
            _add_listing_options(command, 50, "concepts")
        if name in ("export", "duplicates"):
            command.add_argument("file", type=Path, metavar="FILE")
        if name == "export":
            form = command.add_mutually_exclusive_group()
            form.add_argument("--xmp", action="store_true", help="FILE is a folder, for a sidecar of each media file")
            form.add_argument(
                "--moments",
                action="store_true",
                help="write every occurrence in each video. For .vtt, .otio and .edl, FILE's stem names a folder",
            )
        if name == "review":
            command.add_argument("--port", type=_within(0, 65535), default=8765, metavar="PORT", help="by default 8765")
        command.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as train.method=batch")
        command.set_defaults(action=_with_config)
    tag = add("tag", "tag files or folders with trained detectors, without Spark")
    tag.add_argument("files", nargs="+", type=Path, metavar="FILE")
    tag.add_argument(
        "--detectors",
        default="config.yaml",
        metavar="PATH",
        help="a detectors folder, an output or a config (config.yaml)",
    )
    tag.add_argument("--encoder", metavar="FOLDER", help="where the detectors' encoder is now, if it has moved")
    tag.add_argument("--device", choices=("auto", "cpu"), help="cpu keeps the models off the GPU")
    _add_listing_options(tag, 5, "concepts")
    tag.set_defaults(action=_tag)
    demo = add("demo", "learn from generated videos whose titles are mostly wrong")
    demo.add_argument(
        "folder", nargs="?", default=Path("out/demo"), type=Path, metavar="FOLDER", help="by default out/demo"
    )
    demo.set_defaults(action=_demo)
    return root


def _within(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"give a number from {least} to {most:,}")
        return int(text)

    return number


def _add_listing_options(command: argparse.ArgumentParser, top: int, what: str) -> None:
    command.add_argument(
        "--top", type=_within(1, MAX_LISTED), default=top, metavar="N", help=f"how many {what} to list ({top})"
    )
    command.add_argument("--json", action="store_true", help="print one JSON object a line")


def _tag(options: argparse.Namespace) -> Iterator[str]:
    from well_spark.media.devices import device_setting
    from well_spark.model import tagging

    broken, (detectors, device) = [], _detectors_at(options.detectors)
    with device_setting(options.device or device):
        for path, tags in tagging.tag_files(detectors, options.files, options.encoder):
            if isinstance(tags, str):
                broken.append(f"{path}: {tags}")
            else:
                listed = [tag._asdict() for tag in tagging.leading(tags, options.top)]
                yield from listing.tag_lines(path, listed, options.json)
    if broken:
        more = f"; and {len(broken) - _MOST_NAMED:,} more" if len(broken) > _MOST_NAMED else ""
        raise InputError(f"{'; '.join(broken[:_MOST_NAMED])}{more}. Give whole video or image files.")


def _detectors_at(location: str) -> tuple["Detectors", str]:
    """Loads the detectors of a local output folder, or of a config. Also returns the config's `extract.device`."""
    from well_spark.config.loading import load_config
    from well_spark.model.detectors import Detectors

    if not Path(location).exists():
        raise InputError(f"{location}: no such file or folder. Give a run's output folder with --detectors.")
    device = "auto"
    if Path(location).is_file():
        config = load_config(location)
        location, device = config.detectors.path if config.detectors else config.output, config.extract.device
    return Detectors.load(Path(location).expanduser()), device


def _with_config(options: argparse.Namespace) -> Iterable[str]:
    from well_spark.config.loading import load_config

    config = load_config(options.config, options.overrides)
    from well_spark.commands import check, comparison, read_only, sync
    from well_spark.pipeline import reading, steps, summary
    from well_spark.query.export import export
    from well_spark.query.results import Results

    if options.command == "check":
        return check.check_lines(config)
    if options.command == "search":
        with reading.reading_job(config) as job:
            asked = {name: getattr(options, name) for name in ("query", "top", "like", "where", "min_probability")}
            hits = Results(job).search(**asked).astype(object)
            return listing.hit_lines(hits.where(hits.notna(), None).to_dict("records"), options.json)
    if options.command == "explain":
        with reading.reading_job(config) as job:
            rows = Results(job).explanations(options.id, options.query)
        return listing.explanation_lines(options.id, rows, options.top, options.json)
    if options.command == "diff":
        return listing.difference_lines(read_only.differences(config, options.other), options.top, options.json)
    if options.command == "duplicates":
        return [read_only.write_duplicates(config, options.file)]
    if options.command == "export":
        with reading.reading_job(config) as job:
            return [job.output.consistently(lambda: export(job, options.file, options.xmp, options.moments))]
    if options.command == "review":
        return read_only.review_lines(config, options.port)
    if options.command == "sync":
        return [sync.sync(config)]
    if options.command == "compare":
        done, result = comparison.compare(config)
        return [*comparison.comparison_lines(result), "", *summary.closing_lines(done)]
    return summary.closing_lines(steps.run_command(options.command, config))


def _demo(options: argparse.Namespace) -> Iterator[str]:
    from well_spark.commands.demo import demo_lines

    return demo_lines(options.folder)
