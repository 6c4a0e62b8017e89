"""The registry of observable types and feature sets, and the parsing of field names into specs."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial, reduce
from itertools import product

from .._utils.plugins import describe_registration, find_plugin, list_plugins
from ..errors import JetsymError
from .basics import BASIC_QUANTITIES, Basic
from .correlators import Correlator
from .efp import EFP
from .graphs import enumerate_connected_graphs
from .groomed import GroomedScalar, add_groomer, get_groomers
from .groomers import Groomer, split_groomer
from .image import Image
from .isotropy import Isotropy
from .jrm import DEFAULT_BETAS, DEFAULT_KAPPAS, DEFAULT_RING_POINT_COUNTS, JRM
from .nsubjettiness import DEFAULT_AXIS_COUNTS, Tau
from .plugin import PluginScalar
from .ratio import Ratio, TauRatio
from .shapes import MOMENTUM_QUANTITIES, Angularity, JetCharge, MomentumQuantity
from .spec import Scalar, Spec
from .splittings import SoftDropQuantity, SplittingScale

_MAX_NAME_LENGTH = 4000
_MAX_GROOMER_COUNT = 4

SPEC_TYPES: tuple[type[Spec], ...] = (
    JRM,
    Tau,
    TauRatio,
    EFP,
    Isotropy,
    Basic,
    Image,
    Correlator,
    SoftDropQuantity,
    SplittingScale,
    MomentumQuantity,
    Angularity,
    JetCharge,
)
_STANDARD_FIELDS = """
    invariant_mass invariant_mass_sd zg_sd rg_sd multiplicity_isd c2_b1 d2_b1 n2_b1 m2_b1 split12 split23
    tau21_kt tau32_kt angularity_k1_b0p5 angularity_k1_b1 angularity_k1_b2
"""


def _create_jrm_specs(
    kappas: Iterable[float] = DEFAULT_KAPPAS, measure: str = "nearest", ring: str = "mean", rotate: bool = True
) -> list[Spec]:
    return [
        JRM(*options, measure, ring, rotate) for options in product(DEFAULT_RING_POINT_COUNTS, kappas, DEFAULT_BETAS)
    ]


def _create_tau_specs() -> list[Spec]:
    return [Tau(n, beta) for beta in DEFAULT_BETAS for n in DEFAULT_AXIS_COUNTS]


def _create_efp_specs() -> list[Spec]:
    return [EFP(graph, beta) for beta in DEFAULT_BETAS for graph in enumerate_connected_graphs(5)]


def _create_standard_specs() -> list[Spec]:
    return [parse_field_name(name) for name in _STANDARD_FIELDS.split()]


FEATURE_SETS: dict[str, Callable[[], list[Spec]]] = {
    "jrm": _create_jrm_specs,
    "nsub": _create_tau_specs,
    "efp": _create_efp_specs,
    "basic": lambda: [Basic(name) for name in BASIC_QUANTITIES],
    "standard": _create_standard_specs,
    "images": lambda: [Image()],
    "jrm_emd": partial(_create_jrm_specs, measure="emd"),
    "jrm_edge": partial(_create_jrm_specs, ring="edge"),
    "jrm_norot": partial(_create_jrm_specs, rotate=False),
    "paper15": partial(_create_jrm_specs, [1.0]),
    "paper30": _create_jrm_specs,
    "paper297": lambda: _create_tau_specs() + _create_efp_specs(),
    "paper312": lambda: _create_tau_specs() + _create_efp_specs() + _create_jrm_specs([1.0]),
    "paper327": lambda: _create_tau_specs() + _create_efp_specs() + _create_jrm_specs(),
}


def get_set_name(name: str) -> str | None:
    """Return the feature set that `name` selects, without grooming suffixes, or None if `name` is not a set."""
    while name not in FEATURE_SETS:
        if not (split := split_groomer(name)):
            return None
        name = split[0]
    return name


@lru_cache(maxsize=4096)
def get_specs(name: str) -> dict[str, Spec]:
    """Return the specs of the feature set or the field `name`, keyed by field name."""
    _validate_length(name)
    if (set_name := get_set_name(name)) is None:
        return {name: parse_field_name(name)}
    if name == set_name:
        return {spec.name: spec for spec in FEATURE_SETS[name]()}
    field_names = [field_name + name.removeprefix(set_name) for field_name in get_specs(set_name)]
    return {field_name: parse_field_name(field_name) for field_name in field_names}


@lru_cache(maxsize=4096)
def parse_field_name(name: str) -> Spec:
    """Return the spec of the field `name`."""
    _validate_length(name)
    if "_over_" in name:
        return _parse_ratio(name)
    base_name, groomers = name, list[Groomer]()
    while not (spec := _parse_built_in(base_name)) and (split := split_groomer(base_name)):
        base_name, groomers = split[0], [*groomers, split[1]]
    if not spec and not find_plugin("observable", base_name):
        raise JetsymError(
            f"There is no feature {name!r}. Sets: {', '.join(FEATURE_SETS)}. Fields are named like jrm2_k0p5_b1, "
            "jrm2_k1_b2_emd, tau3_b1, tau3_b1_onepass_y, tau21_cms, efp_n3_d3_k1_b0p5, efp_01_12_23_b1, n2_b1, "
            "ecf3_v2_b1, zg_sd, rg_sd, multiplicity_isd, split12, angularity_k1_b1, jet_charge_k0p5, "
            "jrm3_k1_b1_over_jrm2_k1_b1, isotropy, image_pt, or are one of "
            f"{', '.join([*BASIC_QUANTITIES, *MOMENTUM_QUANTITIES, *list_plugins('observable')])}. "
            "Any of them takes a grooming suffix such as _sd, _sd_z0p2_b1, _trim or _trim_r0p3_f0p03. "
            f"{describe_registration()}"
        )
    if len(groomers) > _MAX_GROOMER_COUNT:
        raise JetsymError(f"{name} has more than {_MAX_GROOMER_COUNT} grooming suffixes. Use fewer.")
    return reduce(add_groomer, reversed(groomers), spec or PluginScalar(base_name))


def is_reserved_name(name: str) -> bool:
    """Return whether `name` already has a meaning as a feature or in a friend file, so that no plug-in can have it."""
    is_derived = "_over_" in name or split_groomer(name)
    return bool(is_derived or name in (*FEATURE_SETS, "pt", "eta", "phi", "mass") or _parse_built_in(name))


def _parse_built_in(name: str) -> Spec | None:
    return next(filter(None, (spec_type.parse(name) for spec_type in SPEC_TYPES)), None)


def _parse_ratio(name: str) -> Spec:
    """Parse A_over_B. Grooming suffixes after B apply to the whole ratio, unless A has its own."""
    numerator_name, denominator_name = name.split("_over_", 1)
    if "_over_" in denominator_name:
        raise JetsymError(f"{name} is a ratio of ratios. Use _over_ once in a field name.")
    numerator, denominator = parse_field_name(numerator_name), parse_field_name(denominator_name)
    if not (isinstance(numerator, Scalar) and isinstance(denominator, Scalar)):
        raise JetsymError(f"{name} is not a ratio of two scalars: an operand cannot be an image or another ratio.")
    if not get_groomers(numerator) and (groomers := get_groomers(denominator)):
        numerator = reduce(GroomedScalar, groomers, numerator)
        if numerator == denominator:
            raise JetsymError(
                f"{name} is always 1, because a final suffix grooms both operands. "
                f"Use {denominator_name}_over_{numerator_name}."
            )
    return Ratio(numerator, denominator)


def _validate_length(name: str) -> None:
    if len(name) > _MAX_NAME_LENGTH:
        raise JetsymError(f"The feature name {name[:40]}... is longer than {_MAX_NAME_LENGTH:,} characters.")
