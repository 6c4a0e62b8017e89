"""The table rows of the two studies, with the values that the papers publish for them."""

from dataclasses import dataclass, field
from typing import Any

Measurement = tuple[float, float]
"""A mean and a standard deviation."""


def _parse_measurements(text: str) -> list[Measurement]:
    return [(float(mean), float(std)) for mean, std in (pair.split("±") for pair in text.split())]


@dataclass(frozen=True)
class JrmRow:
    title: str
    features: tuple[str, ...]
    published: str
    """The accuracy in percent: overall, and then for each of `JRM_CLASSES` if the paper gives those."""
    model: str = "dense"

    @property
    def accuracies(self) -> list[Measurement]:
        return _parse_measurements(self.published)


JRM_CLASSES = ("1", "2", "3", "4b", "4q", "6", "8")
JRM_ROWS = {
    "jrm-safe": JrmRow(
        "JRMs, κ = 1", ("paper15",), "85.49±0.35 92.3±0.8 79.3±1.3 78.6±1.0 76.6±1.1 97.1±0.5 91.1±0.6 83.2±1.0"
    ),
    "jrm": JrmRow("JRMs", ("jrm",), "89.30±0.26 96.0±0.6 86.6±1.1 84.2±0.5 80.1±0.9 98.2±0.3 93.4±0.7 88.4±1.0"),
    "nsub-efp": JrmRow(
        "τ, EFPs", ("paper297",), "88.94±0.37 93.0±0.6 83.0±0.9 82.9±1.3 83.7±0.5 98.0±0.3 92.0±0.7 90.1±1.2"
    ),
    "all-safe": JrmRow(
        "τ, EFPs, JRMs with κ = 1",
        ("paper312",),
        "90.72±0.23 94.6±0.5 85.5±1.1 85.2±0.8 85.1±1.3 98.5±0.2 94.7±0.6 91.4±0.8",
    ),
    "all": JrmRow(
        "τ, EFPs, JRMs", ("paper327",), "91.52±0.26 95.7±0.8 87.2±1.3 86.4±0.8 86.2±1.0 98.6±0.3 94.9±0.6 91.5±0.6"
    ),
    "selected": JrmRow("Selected by LASSO", ("paper312",), "89.97±0.28"),
    "edge": JrmRow("JRMs with the ring at R", ("jrm_edge",), "87.83±0.47"),
    "unrotated": JrmRow("JRMs without the rotation", ("jrm_norot",), "87.81±0.23"),
    "emd": JrmRow("JRMs by EMD", ("jrm_emd",), "88.43±0.33"),
    "emd-jrm": JrmRow("JRMs by both measures", ("jrm", "jrm_emd"), "90.91±0.29"),
    "pfn": JrmRow("PFN", (), "89.19±0.23 96.4±0.6 85.2±1.3 82.9±1.1 78.8±0.5 98.0±0.3 93.4±0.9 89.7±0.9", "pfn"),
    "transformer": JrmRow(
        "Transformer", (), "91.27±0.31 96.0±0.5 88.1±1.2 86.7±1.1 84.6±1.2 98.5±0.3 94.0±1.1 91.1±1.2", "transformer"
    ),
}
JRM_SELECTED_FEATURES = """
    tau2_b2 tau3_b0p5 tau3_b1 tau4_b1 tau5_b1 tau7_b1 tau16_b0p5 tau22_b0p5 tau39_b0p5 tau45_b0p5
    jrm2_k1_b1 jrm3_k1_b0p5 jrm3_k1_b1 jrm3_k1_b2 jrm4_k1_b0p5 jrm4_k1_b1 jrm6_k1_b0p5 jrm6_k1_b2 jrm8_k1_b1
    efp_n2_d2_k0_b2 efp_n2_d5_k0_b2 efp_n3_d3_k1_b0p5 efp_n4_d5_k0_b2 efp_n4_d5_k3_b2
""".split()  # noqa: SIM905
"""The entries of the JRM paper's Table 3 that name an observable."""


@dataclass(frozen=True)
class ImageRow:
    title: str
    model: str
    settings: dict[str, Any] = field(default_factory=dict)
    published: str = ""
    """The AUC, accuracy and loss at the first of `IMAGE_SIZES`, and then at the second."""
    pretrained: bool = False
    """Whether the encoder is pretrained with MoCo."""

    def get_published_metrics(self, jet_count: int) -> dict[str, Measurement]:
        """Return the paper's `auc`, `accuracy` and `loss` for `jet_count` jets, or {} if it has no such row."""
        if not self.published or jet_count not in IMAGE_SIZES:
            return {}
        measurements = _parse_measurements(self.published)[3 * IMAGE_SIZES.index(jet_count) :]
        return dict(zip(("auc", "accuracy", "loss"), measurements, strict=False))


def _create_fine_tuning_row(family: str, block_count: int, published: str) -> ImageRow:
    settings = {"preset": "paper", "unfrozen": block_count}
    return ImageRow(f"{family}-Tiny, {block_count} blocks", f"{family.lower()}-tiny", settings, published)


_PAPER_SETTINGS = {"preset": "paper"}
IMAGE_SIZES = (20_000, 200_000)
IMAGE_ROWS = {
    "cnn": ImageRow(
        "CNN", "cnn", _PAPER_SETTINGS, ".8606±.0053 .7857±.0064 1.3300±.3445 .8857±.0026 .8105±.0020 .4595±.0205"
    ),
    "vit-0": _create_fine_tuning_row(
        "ViT", 0, ".8189±.0107 .7472±.0136 .5225±.0133 .8298±.0032 .7555±.0034 .5089±.0041"
    ),
    "vit-2": _create_fine_tuning_row(
        "ViT", 2, ".8372±.0092 .7605±.0113 .5005±.0132 .8600±.0025 .7824±.0027 .4661±.0040"
    ),
    "vit-4": _create_fine_tuning_row(
        "ViT", 4, ".8390±.0093 .7576±.0105 .5025±.0131 .8641±.0026 .7870±.0029 .4600±.0044"
    ),
    "swin-0": _create_fine_tuning_row(
        "Swin", 0, ".8369±.0105 .7589±.0104 .5026±.0129 .8538±.0022 .7789±.0031 .4774±.0033"
    ),
    "swin-2": _create_fine_tuning_row(
        "Swin", 2, ".8673±.0096 .7912±.0127 .4579±.0171 .8801±.0027 .7996±.0025 .4464±.0050"
    ),
    "swin-4": _create_fine_tuning_row(
        "Swin", 4, ".8709±.0081 .7929±.0103 .4492±.0130 .8850±.0027 .8096±.0031 .4272±.0048"
    ),
    "swin-custom": ImageRow(
        "Custom Swin",
        "swin-custom",
        _PAPER_SETTINGS,
        ".8646±.0043 .7840±.0055 .4763±.0084 .8837±.0028 .8077±.0030 .4352±.0056",
    ),
    "swin-moco": ImageRow(
        "Custom Swin + MoCo",
        "swin-custom",
        _PAPER_SETTINGS,
        ".8788±.0051 .7955±.0049 .4496±.0099 .8905±.0025 .8154±.0023 .4194±.0048",
        pretrained=True,
    ),
    "sparse-image": ImageRow("Sparse image", "sparse-image"),
    "fusion": ImageRow("Fusion", "fusion"),
    "dense": ImageRow("Dense, on observables", "dense"),
}
