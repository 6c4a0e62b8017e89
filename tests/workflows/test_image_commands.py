"""`pretrain`, `train --start` and the report's attention maps, from files."""

import json
from pathlib import Path

import pytest
from toy_jets import write_toy_file

from coffea_jetsym import Tagger
from coffea_jetsym.training import Encoder

pytestmark = pytest.mark.usefixtures("working_directory")

COMMON = "toys.root --radius 0.8 --epochs 2 --device cpu --precision 32"
PRETRAIN = f"pretrain {COMMON} -o moco --arch vit-custom --set pixels=12 --set width=16 --set depth=1 --set queue=64"


def test_pretrained_encoder_starts_a_training_whose_report_shows_attention(run_command):
    write_toy_file("toys.root", 300)
    assert "The encoder is in moco" in run_command(PRETRAIN)
    assert json.loads(Path("moco/pretraining.json").read_text())["probe"] is None
    assert "already holds" in run_command(PRETRAIN)
    assert "--overwrite" in run_command(f"{PRETRAIN} --set temperature=0.1", status=1)
    assert "Linear probe: AUC" in run_command(f"{PRETRAIN} --label label --overwrite")

    run_command(f"train {COMMON} --label label --start moco --preset paper -o model")
    card = Tagger.load("model").card
    assert (card.architecture, card.settings["width"], card.training.recipe.learning_rate) == ("vit-custom", 16, 1e-5)
    assert card.training.start == Encoder.load("moco").fingerprint
    assert "width = 16" in run_command(f"train {COMMON} --label label --start moco --set width=8 -o other", status=1)

    run_command("evaluate model toys.root -o report")
    assert 'alt="Attention by layer' in Path("report/report.html").read_text()
