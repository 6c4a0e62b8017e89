"""The flags that `features` and `score` share, and the run that writes the friend files."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from ..errors import JetsymError
from .common_options import DeviceFlag, OverwriteFlag, add_common_flags, define_flag, define_output_flag
from .config import parse_pairs
from .formatting import print_report

if TYPE_CHECKING:
    from ..execution import ExecutionOptions
    from ..ntuples import ReadOptions
    from ..observables import Features


@dataclass(frozen=True)
class FriendFlags:
    output: Annotated[str, define_output_flag("DIR|URL", "The output directory, on a disk or at an fsspec URL.")]
    jets: Annotated[
        list[str] | None,
        define_flag("NAME", "A jet collection. Repeatable. By default, each tagger's, or the only one, or FatJet."),
    ] = None
    cut: Annotated[
        list[str] | None,
        define_flag("EXPRESSION", "A cut on jets or events. A jet that fails it gets NaN. Repeatable."),
    ] = None
    tagger: Annotated[
        list[str] | None, define_flag("NAME=MODEL", "A tagger, whose scores are written as NAME_CLASS. Repeatable.")
    ] = None
    device: DeviceFlag = "auto"
    format: Annotated[str, define_flag("root|parquet", "The format of the friend files.")] = "root"
    name: Annotated[str | None, define_flag("NAME", "The middle part of STEM.NAME.root.", "--name")] = None
    overwrite: OverwriteFlag = False
    weight: Annotated[
        str | None, define_flag("BRANCH", "The event weight that the report sums. By default, the layout's.")
    ] = None

    def write_friend_files(
        self,
        inputs: list[str],
        layout_options: ReadOptions,
        execution: ExecutionOptions,
        *,
        features: Features | None = None,
        model: str | None = None,
    ) -> None:
        """Compute `features`, and the scores of the unnamed tagger `model` and of each --tagger."""
        from ..friends import Job, Outputs, run_job
        from ..friends.taggers import DEFAULT_TAGGER_NAME, load_taggers

        models = dict(parse_pairs(self.tagger or [], "--tagger"))
        if model is not None and models.setdefault(DEFAULT_TAGGER_NAME, model) != model:
            raise JetsymError(f"MODEL and --tagger both write {DEFAULT_TAGGER_NAME}_<class>. Rename the --tagger.")
        job = Job.from_arguments(features, load_taggers(models, self.device), self.jets, self.cut)
        name = "features" if features and self.name is None else self.name
        outputs = Outputs(job, self.output, name, self.format, self.overwrite)
        report = run_job(inputs, job, layout_options.but(event_weight=self.weight), execution, outputs)
        print_report(report, outputs.name)


add_friend_flags = partial(add_common_flags, friend_flags=FriendFlags)
