"""`demitasse demo`: simulates events and runs each built-in analysis on them, as a user's job would run."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from .clusters import local_client
from .folder import locked_folder
from .job_file.loading import load_analysis
from .job_file.user_code import BUILT_IN
from .pipeline import run
from .progress import progress, say
from .report.page import index_page
from .result import Result


def run_demo(out: Path, *, train: bool = False, workers: int | None = None) -> Iterator[Result]:
    results = {}
    with locked_folder(out) as folder, local_client(workers) as client:
        for name in BUILT_IN:
            analysis = load_analysis(name, folder.root)
            if analysis.demo is None:
                continue
            say(f"\n{analysis.title}")
            with progress("Simulating", "events"), TemporaryDirectory(dir=folder.state) as scratch:
                job = (
                    analysis.demo(Path(scratch), train) | {"simulated": True} | ({} if train else {"models": "builtin"})
                )
                for path in Path(scratch).rglob("*"):
                    if path.is_file():
                        folder.write(f"inputs/{name}/{path.relative_to(scratch)}", path.read_bytes())
            folder.write(
                f"inputs/{name}/job.yaml", yaml.safe_dump(job, sort_keys=False, default_flow_style=None).encode()
            )
            results[name] = run(folder.root / "inputs" / name / "job.yaml", out=folder.root / name, client=client)
        summaries = {name: result.summary for name, result in results.items()}
        pictures = {
            name: (out / name / f"plots/{each['plots'][0]}.png").read_bytes() for name, each in summaries.items()
        }
        folder.write("report.html", index_page(summaries, pictures))
    yield from results.values()
